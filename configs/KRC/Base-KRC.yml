# configs/KRC/Base-KRC.yml
# KRC as the authors' code trains it.
_BASE_: [../Base.yml, ../parts/as_published.yml]

TRAINER: KRCTrainer

MODEL:
  HEADS:
    POOL_LAYER: GeneralizedMeanPooling
    NEW_CLASSES: published
  BN:
    GROUP_SIZE: 32
  LOSSES:
    NAME: [RehearsalLoss]

SOLVER:
  IMS_PER_BATCH: 256
  MAX_EPOCH: 60
  STEPS: [30]
  WARMUP_EPOCHS: 10
  WARMUP_FACTOR: 0.01
  WARMUP_METHOD: by_epoch

TEST:
  EVAL_PERIOD: 0

KRC:
  PER_SITE:
    - [1, SOLVER.ITERS_PER_EPOCH, 150, SOLVER.STEPS, [40]]
