# configs/KRC/lwf.yml
# Learning without Forgetting: a frozen copy guards the earlier sites' logits.
_BASE_: finetune.yml
KRC:
  DISTILLATION: lwf
  REFRESH: False
  MODEL_CONSOLIDATION: False
  FEATURE_CONSOLIDATION: False
OUTPUT_DIR: logs/KRC/lwf
