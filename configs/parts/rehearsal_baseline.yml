# What iCaRL and UCIR share: exemplars chosen by herding, a frozen teacher and one model.
KRC:
  DISTILLATION: none
  NEW_CLASSES: centroids
  REFRESH: False
  MODEL_CONSOLIDATION: False
  FEATURE_CONSOLIDATION: False
  EXEMPLARS:
    SELECTOR: Herding
