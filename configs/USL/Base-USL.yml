# configs/USL/Base-USL.yml
# No source and no labels: cluster the targets, and contrast each crop with its cluster's proxies.
_BASE_: ../Base.yml

MODEL:
  HEADS:
    POOL_LAYER: GeneralizedMeanPooling
  LOSSES:
    NAME: [CameraProxyLoss]

CLUSTER:
  EPS: 0.0
  COLOURS: 0.8
  CAMERA_AWARE: True
  CENTRE_CAMERAS: True

SOLVER:
  IMS_PER_BATCH: 64
  MAX_EPOCH: 50
  SCHED: CosineAnnealingLR
