# configs/Stream/Base-Stream.yml
# One labelled site, then unlabelled ones in turn: IDM+ as the model, KRC as the trainer.
_BASE_: [../IDM/Base-IDM.yml, ../parts/plus.yml]

TRAINER: KRCTrainer

MODEL:
  BACKBONE:
    STEM_POOL: fastreid
  BN:
    PER_DOMAIN: False  # one model scores every site, and is never told which

# The memory model stays as the last site left it, and teaches on the exemplars, which it knows.
KRC:
  DISTILLATION: replay
  REFRESH: False
  MODEL_CONSOLIDATION: False
  MEMORY_GATE: True
  EXEMPLARS:
    IDENTITIES: 500
    PER_IDENTITY: 8

SOLVER:
  AMP:
    ENABLED: True
  MAX_EPOCH: 30
  ITERS_PER_EPOCH: 200
  STEPS: [20]

TEST:
  EVAL_PERIOD: 0
