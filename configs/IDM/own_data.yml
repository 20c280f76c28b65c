# configs/IDM/own_data.yml
# IDM+ for your own crops. Set DATASETS.NAMES, TARGETS and TESTS; see docs/data.md.
_BASE_: [Base-IDM.yml, ../parts/frugal.yml]

MODEL:
  BACKBONE:
    STEM_POOL: fastreid  # so that the model exports exactly to stock fast-reid

SOLVER:
  AMP:
    ENABLED: True
  MAX_EPOCH: 30
  ITERS_PER_EPOCH: 200

OUTPUT_DIR: logs/IDM/own_data
