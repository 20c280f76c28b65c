# configs/USL/quickstart.yml
# A drawn camera network with no labels and no source, in about a minute on two cores.
_BASE_: [Base-USL.yml, ../parts/quickstart.yml]

DATASETS:
  TARGETS: [GeneratedSubway]
  TESTS: [GeneratedSubway]

SOLVER:
  IMS_PER_BATCH: 32
  MAX_EPOCH: 10
  ITERS_PER_EPOCH: 25

TEST:
  EVAL_PERIOD: 2

OUTPUT_DIR: logs/USL/quickstart
