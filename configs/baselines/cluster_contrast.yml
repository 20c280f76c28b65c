# configs/baselines/cluster_contrast.yml
# Cluster Contrast (Dai et al., ACCV 2022), which has no source.
_BASE_: ../Base.yml

MODEL:
  BACKBONE:
    STEM_POOL: torchvision
  HEADS:
    POOL_LAYER: GeneralizedMeanPoolingP
  BN:
    GROUP_SIZE: 64
  LOSSES:
    NAME: [ClusterContrastLoss]
    CONTRAST:
      MOMENTUM: 0.1

DATASETS:
  TARGETS: [Market1501]
  TESTS: [Market1501]

DATALOADER:
  NUM_INSTANCE: 16

SOLVER:
  IMS_PER_BATCH: 256
  MAX_EPOCH: 50
  ITERS_PER_EPOCH: 200
  STEPS: [20, 40]

OUTPUT_DIR: logs/baselines/cluster_contrast
