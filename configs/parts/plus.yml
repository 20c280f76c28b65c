# IDM+: what is changed from the paper's recipe. docs/beyond.md gives the reasons.
MODEL:
  HEADS:
    POOL_LAYER: GeneralizedMeanPooling
  IDM:
    MIXER: balanced
  LOSSES:
    NAME: [CrossEntropyLoss, TripletLoss, CameraProxyLoss, BridgePredictionLoss, BridgeFeatureLoss, DiversityLoss]
INPUT:
  REA:
    ENABLED: False
CLUSTER:
  EPS: 0.5
  CAMERA_AWARE: True
  CENTRE_CAMERAS: True
