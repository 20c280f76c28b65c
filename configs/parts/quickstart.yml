# configs/parts/quickstart.yml
# The network of the quick starts: ResNet-18 from scratch at 64×32, so that nothing is downloaded.
MODEL:
  BACKBONE:
    DEPTH: 18x
    LAST_STRIDE: 2
    STEM_POOL: fastreid
    PRETRAIN: False
  BN:
    GROUP_SIZE: 8
INPUT:
  SIZE_TRAIN: [64, 32]
  SIZE_TEST: [64, 32]
  PADDING:
    SIZE: 2
  REA:
    ENABLED: False
DATALOADER:
  NUM_WORKERS: 0
SOLVER:
  IMS_PER_BATCH: 64
  CHECKPOINTS_KEPT: 0
  AMP:
    ENABLED: False
TEST:
  IMS_PER_BATCH: 64
CLUSTER:
  K1: 12
  K2: 4
