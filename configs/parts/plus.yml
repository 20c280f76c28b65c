# configs/parts/plus.yml
# IDM+: what is changed from the paper's recipe. docs/methods.md gives the reasons.
_BASE_: no_mixer.yml
MODEL:
  META_ARCHITECTURE: IDM
  IDM:
    MIXER: balanced
  LOSSES:
    NAME: [CrossEntropyLoss, TripletLoss, CameraProxyLoss, BridgePredictionLoss, BridgeFeatureLoss, DiversityLoss]
