# configs/IDM/ablations/no_div.yml
# Table 1: Baseline2 + IDM without the diversity loss.
_BASE_: ../duke2market.yml
MODEL:
  LOSSES:
    NAME: [CrossEntropyLoss, TripletLoss, XBMLoss, BridgePredictionLoss, BridgeFeatureLoss]
OUTPUT_DIR: logs/IDM/ablations/no_div
