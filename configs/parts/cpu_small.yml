# configs/parts/cpu_small.yml
# The network of the CPU protocols: ResNet-18 at 128×64, 32 images in each half.
MODEL:
  BACKBONE:
    DEPTH: 18x
    LAST_STRIDE: 2
    STEM_POOL: torchvision
    PRETRAIN_PATH: microsoft/resnet-18
INPUT:
  SIZE_TRAIN: [128, 64]
  SIZE_TEST: [128, 64]
DATALOADER:
  NUM_WORKERS: 2
SOLVER:
  IMS_PER_BATCH: 64
  AMP:
    ENABLED: False
TEST:
  EVAL_PERIOD: 0
  IMS_PER_BATCH: 32
