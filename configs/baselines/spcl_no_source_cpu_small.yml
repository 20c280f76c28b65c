# configs/baselines/spcl_no_source_cpu_small.yml
_BASE_: spcl_cpu_small.yml
MODEL:
  BN:
    PER_DOMAIN: False
DATASETS:
  NAMES: []
SOLVER:
  IMS_PER_BATCH: 64
OUTPUT_DIR: logs/baselines/spcl_no_source_cpu_small
