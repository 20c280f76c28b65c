# configs/KRC/quickstart.yml
# Three drawn camera networks in turn, and a fourth that is never trained on.
_BASE_: [Base-KRC.yml, ../parts/quickstart.yml]

DATASETS:
  NAMES: [GeneratedPlaza, GeneratedSubway, GeneratedBazaar]
  TESTS: [GeneratedHarbour]

SOLVER:
  MAX_EPOCH: 3
  ITERS_PER_EPOCH: 15
  STEPS: []
  WARMUP_EPOCHS: 0

KRC:
  PER_SITE: []

OUTPUT_DIR: logs/KRC/quickstart
