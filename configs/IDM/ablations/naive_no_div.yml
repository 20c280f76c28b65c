# configs/IDM/ablations/naive_no_div.yml
# Table 1: Baseline1 + IDM without the diversity loss.
_BASE_: ../duke2market.yml
MODEL:
  LOSSES:
    NAME: [CrossEntropyLoss, TripletLoss, BridgePredictionLoss, BridgeFeatureLoss]
OUTPUT_DIR: logs/IDM/ablations/naive_no_div
