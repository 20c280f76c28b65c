# configs/USL/cpu_full.yml
# own_data_cpu.yml for a large site, on all of Market-1501 without its identities.
_BASE_: own_data_cpu.yml

DATASETS:
  TARGETS: [Market1501]
  TESTS: [Market1501]

CLUSTER:
  EPS: 0.4  # Among more people there are more lookalikes.

SOLVER:
  BASE_LR: 0.0002
  MAX_EPOCH: 8
  ITERS_PER_EPOCH: 350
  EMA: 0.98

OUTPUT_DIR: logs/USL/cpu_full
