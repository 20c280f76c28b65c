# configs/USL/cpu_full.yml
# own_data_cpu.yml with more steps, on all of Market-1501 without its identities.
_BASE_: own_data_cpu.yml

DATASETS:
  TARGETS: [Market1501]
  TESTS: [Market1501]

SOLVER:
  ITERS_PER_EPOCH: 400

OUTPUT_DIR: logs/USL/cpu_full
