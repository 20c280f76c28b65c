# own_data.yml for a CPU: smaller images, and the first two thirds of the network.
_BASE_: own_data.yml

MODEL:
  BACKBONE:
    BLOCKS: 8
  BN:
    GROUP_SIZE: 32

INPUT:
  SIZE_TRAIN: [128, 64]
  SIZE_TEST: [128, 64]
  PADDING:
    SIZE: 4
  REA:
    ENABLED: False

DATALOADER:
  NUM_WORKERS: 2

SOLVER:
  LAYER_DECAY: 0.7
  IMS_PER_BATCH: 32
  MAX_EPOCH: 7
  ITERS_PER_EPOCH: 90

TEST:
  EVAL_PERIOD: 0
  IMS_PER_BATCH: 32

OUTPUT_DIR: logs/USL/own_data_cpu
