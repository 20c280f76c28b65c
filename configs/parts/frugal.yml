# The most accuracy for a CPU's time. docs/beyond.md gives the reasons.
_BASE_: [plus.yml, no_mixer.yml]
MODEL:
  BN:
    GROUP_SIZE: 32
INPUT:
  PADDING:
    SIZE: 4
DATALOADER:
  NUM_INSTANCE: 2
CLUSTER:
  EPS: 0.0
  COLOURS: 0.8
SOLVER:
  BASE_LR: 0.0008
  SCHED: CosineAnnealingLR
