# configs/IDM/ablations/manifold_mixup.yml
# Figure 3: M-Mixup. Sweep MODEL.IDM.BETA_ALPHA.
_BASE_: ../market2duke.yml
MODEL:
  IDM:
    MIXER: beta
  LOSSES:
    NAME: [CrossEntropyLoss, TripletLoss, XBMLoss, BridgePredictionLoss]
OUTPUT_DIR: logs/IDM/ablations/manifold_mixup
