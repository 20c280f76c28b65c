# configs/parts/no_mixer.yml
# IDM+ without the mixer and the bridge losses. A third fewer crops go through the network.
MODEL:
  META_ARCHITECTURE: PairedBaseline
  HEADS:
    POOL_LAYER: GeneralizedMeanPooling
    NECK_BIAS: False
  BN:
    RUNNING: all
  LOSSES:
    NAME: [CrossEntropyLoss, TripletLoss, CameraProxyLoss]
INPUT:
  REA:
    ENABLED: False
CLUSTER:
  EPS: 0.5
  CAMERA_AWARE: True
  CENTRE_CAMERAS: True
