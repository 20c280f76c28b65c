# The protocol for a CPU that needs no source. tools/make_subsets.py writes its data.
_BASE_: own_data_cpu.yml

DATASETS:
  TARGETS: [small/market]
  TESTS: [small/market]

SOLVER:
  MAX_EPOCH: 15
  ITERS_PER_EPOCH: 100

OUTPUT_DIR: logs/USL/cpu_small
