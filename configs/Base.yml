# configs/Base.yml
# What every recipe shares: an ImageNet ResNet-50 with a BN neck, trained by Adam.
MODEL:
  META_ARCHITECTURE: PairedBaseline
  BACKBONE:
    DEPTH: 50x
    LAST_STRIDE: 1
    PRETRAIN: True
  HEADS:
    NAME: HybridHead
    WITH_BNNECK: True
  BN:
    GROUP_SIZE: 16
  LOSSES:
    NAME: [CrossEntropyLoss, TripletLoss]
    CE:
      EPSILON: 0.1
    TRI:
      MARGIN: 0.3
      HARD_MINING: True

INPUT:
  SIZE_TRAIN: [256, 128]
  SIZE_TEST: [256, 128]
  FLIP:
    ENABLED: True
  PADDING:
    ENABLED: True
    SIZE: 10
  REA:
    ENABLED: True

DATASETS:
  NAMES: []
  TESTS: []

DATALOADER:
  SAMPLER_TRAIN: BalancedIdentitySampler
  NUM_INSTANCE: 4
  NUM_WORKERS: 4

SOLVER:
  AMP:
    ENABLED: True
  OPT: Adam
  BASE_LR: 0.00035
  WEIGHT_DECAY: 0.0005
  WEIGHT_DECAY_NORM: 0.0005
  WEIGHT_DECAY_BIAS: 0.0005
  WARMUP_ITERS: 0
  CHECKPOINT_PERIOD: 1
  CHECKPOINTS_KEPT: 2

TEST:
  EVAL_PERIOD: 10
  IMS_PER_BATCH: 128

CUDNN_BENCHMARK: True
