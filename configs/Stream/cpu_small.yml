# configs/Stream/cpu_small.yml
# The Stream protocol for a CPU. tools/make_subsets.py writes its data.
_BASE_: [Base-Stream.yml, ../parts/cpu_small.yml]

DATASETS:
  NAMES: [small/viper]
  TARGETS: [small/market, small/cuhk03]
  TESTS: [small/prid]

INPUT:
  PADDING:
    SIZE: 4

KRC:
  PER_SITE:
    - [small/cuhk03, CLUSTER.EPS, 0.6]  # at 0.5, five images in six start as outliers

SOLVER:
  MAX_EPOCH: 10
  ITERS_PER_EPOCH: 50
  STEPS: [8]

OUTPUT_DIR: logs/Stream/cpu_small
