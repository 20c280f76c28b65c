# configs/IDM/ablations/naive_no_bridge_feat.yml
# Table 1: Baseline1 + IDM without the feature bridge.
_BASE_: ../duke2market.yml
MODEL:
  LOSSES:
    NAME: [CrossEntropyLoss, TripletLoss, BridgePredictionLoss, DiversityLoss]
OUTPUT_DIR: logs/IDM/ablations/naive_no_bridge_feat
