# configs/parts/finetune.yml
# No memory model and no exemplars. The batch is the current half alone, so halve IMS_PER_BATCH.
KRC:
  REFERENCE: none
  DISTILLATION: none
