# The protocol for a CPU that needs no source. tools/make_subsets.py writes its data.
_BASE_: own_data_cpu.yml

DATASETS:
  TARGETS: [small/market]
  TESTS: [small/market]

CLUSTER:
  EPS: 0.45

SOLVER:
  ITERS_PER_EPOCH: 75

OUTPUT_DIR: logs/USL/cpu_small
