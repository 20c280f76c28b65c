# configs/IDM/quickstart.yml
# From one drawn camera network to another, in about two minutes on two cores.
_BASE_: [Base-IDM.yml, ../parts/quickstart.yml]

MODEL:
  IDM:
    SOURCE_BIAS: 1.0

DATASETS:
  NAMES: [GeneratedPlaza]
  TARGETS: [GeneratedSubway]
  TESTS: [GeneratedSubway]

SOLVER:
  MAX_EPOCH: 6
  ITERS_PER_EPOCH: 25
  STEPS: [5]

TEST:
  EVAL_PERIOD: 1

OUTPUT_DIR: logs/IDM/quickstart
