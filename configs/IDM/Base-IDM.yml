# configs/IDM/Base-IDM.yml
# IDM on the strong baseline, as the authors' code trains it.
_BASE_: [../Base.yml, ../parts/as_published.yml]

MODEL:
  META_ARCHITECTURE: IDM
  BACKBONE:
    STEM_POOL: torchvision
  HEADS:
    NECK_BIAS: True
  BN:
    PER_DOMAIN: True
  IDM:
    STAGE: 0
    REDUCTION: 2
    MU1: 0.7
    MU2: 0.1
    MU3: 1.0
  LOSSES:
    NAME: [CrossEntropyLoss, TripletLoss, XBMLoss, BridgePredictionLoss, BridgeFeatureLoss, DiversityLoss]
    XBM:
      RATIO: 1.0
      WRAP: False

SOLVER:
  IMS_PER_BATCH: 128
  MAX_EPOCH: 50
  ITERS_PER_EPOCH: 400
  STEPS: [20, 40]
