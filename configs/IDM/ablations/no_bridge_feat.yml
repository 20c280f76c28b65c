# configs/IDM/ablations/no_bridge_feat.yml
# Table 1: Baseline2 + IDM without the feature bridge.
_BASE_: ../duke2market.yml
MODEL:
  LOSSES:
    NAME: [CrossEntropyLoss, TripletLoss, XBMLoss, BridgePredictionLoss, DiversityLoss]
OUTPUT_DIR: logs/IDM/ablations/no_bridge_feat
