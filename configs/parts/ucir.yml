# configs/parts/ucir.yml
# UCIR (Hou et al., CVPR 2019).
_BASE_: rehearsal_baseline.yml
MODEL:
  HEADS:
    CLS_LAYER: CosSoftmax
    SCALE: 16
  LOSSES:
    NAME: [CrossEntropyLoss, UCIRLoss]
    CE:
      EPSILON: 0.0
