# own_data.yml at a size that a CPU can train.
_BASE_: [Base-USL.yml, ../parts/cpu_small.yml]

MODEL:
  BACKBONE:
    LAST_STRIDE: 1
  BN:
    GROUP_SIZE: 32

INPUT:
  PADDING:
    SIZE: 4

DATALOADER:
  NUM_INSTANCE: 2

SOLVER:
  BASE_LR: 0.0008
  IMS_PER_BATCH: 32
  MAX_EPOCH: 10

OUTPUT_DIR: logs/USL/own_data_cpu
