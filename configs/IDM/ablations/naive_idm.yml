# configs/IDM/ablations/naive_idm.yml
# Table 1: Baseline1 + IDM.
_BASE_: ../duke2market.yml
MODEL:
  LOSSES:
    NAME: [CrossEntropyLoss, TripletLoss, BridgePredictionLoss, BridgeFeatureLoss, DiversityLoss]
OUTPUT_DIR: logs/IDM/ablations/naive_idm
