# configs/parts/rehearsal_baseline.yml
# What iCaRL and UCIR share: exemplars chosen by herding, a frozen teacher and one model.
MODEL:
  HEADS:
    NEW_CLASSES: centroids
KRC:
  DISTILLATION: none
  REFRESH: False
  MODEL_CONSOLIDATION: False
  FEATURE_CONSOLIDATION: False
  EXEMPLARS:
    SELECTOR: Herding
