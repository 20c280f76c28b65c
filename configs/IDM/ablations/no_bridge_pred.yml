# configs/IDM/ablations/no_bridge_pred.yml
# Table 1: Baseline2 + IDM without the prediction bridge.
_BASE_: ../duke2market.yml
MODEL:
  LOSSES:
    NAME: [CrossEntropyLoss, TripletLoss, XBMLoss, BridgeFeatureLoss, DiversityLoss]
OUTPUT_DIR: logs/IDM/ablations/no_bridge_pred
