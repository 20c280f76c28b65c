# All of Market-1501 without its identities, with the CPU protocols' network.
_BASE_: own_data_cpu.yml

INPUT:
  REA:
    ENABLED: True

DATASETS:
  TARGETS: [Market1501]
  TESTS: [Market1501]

SOLVER:
  MAX_EPOCH: 8
  ITERS_PER_EPOCH: 300

OUTPUT_DIR: logs/USL/cpu_full
