# configs/IDM/ablations/naive_no_bridge_pred.yml
# Table 1: Baseline1 + IDM without the prediction bridge.
_BASE_: ../duke2market.yml
MODEL:
  LOSSES:
    NAME: [CrossEntropyLoss, TripletLoss, BridgeFeatureLoss, DiversityLoss]
OUTPUT_DIR: logs/IDM/ablations/naive_no_bridge_pred
