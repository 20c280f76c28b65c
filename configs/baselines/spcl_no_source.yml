# configs/baselines/spcl_no_source.yml
_BASE_: spcl.yml
MODEL:
  BN:
    PER_DOMAIN: False
DATASETS:
  NAMES: []
SOLVER:
  IMS_PER_BATCH: 64
OUTPUT_DIR: logs/baselines/spcl_no_source
