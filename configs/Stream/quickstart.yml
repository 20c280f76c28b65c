# configs/Stream/quickstart.yml
# A labelled drawn site, two unlabelled ones, and a fourth that is never trained on.
_BASE_: [Base-Stream.yml, ../parts/quickstart.yml]

DATASETS:
  NAMES: [GeneratedPlaza]
  TARGETS: [GeneratedSubway, GeneratedBazaar]
  TESTS: [GeneratedHarbour]

SOLVER:
  MAX_EPOCH: 3
  ITERS_PER_EPOCH: 12
  STEPS: []

OUTPUT_DIR: logs/Stream/quickstart
