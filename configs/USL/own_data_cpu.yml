# configs/USL/own_data_cpu.yml
# own_data.yml for a CPU: smaller images and batches, and few steps.
_BASE_: own_data.yml

MODEL:
  BN:
    GROUP_SIZE: 32

INPUT:
  SIZE_TRAIN: [128, 64]
  SIZE_TEST: [128, 64]
  PADDING:
    SIZE: 4
  CJ:
    ENABLED: True
    PROB: 1.0
    BRIGHTNESS: 0.25
    CONTRAST: 0.0
    SATURATION: 0.0
    HUE: 0.0

DATALOADER:
  NUM_WORKERS: 2

SOLVER:
  BASE_LR: 0.0003
  IMS_PER_BATCH: 32
  MAX_EPOCH: 6
  ITERS_PER_EPOCH: 90

TEST:
  EVAL_PERIOD: 0
  IMS_PER_BATCH: 32

OUTPUT_DIR: logs/USL/own_data_cpu
