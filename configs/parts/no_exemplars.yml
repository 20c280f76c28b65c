# configs/parts/no_exemplars.yml
# No picture of an earlier site is kept. The batch is the current half alone, so halve IMS_PER_BATCH.
KRC:
  REFERENCE: none
  DISTILLATION: relations
  REFRESH: False
  MERGE: 0.5

TEST:
  SAMPLES: 0
