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
  EXEMPLARS:
    IDENTITIES: 250

SOLVER:
  MAX_EPOCH: 6
  ITERS_PER_EPOCH: 40
  STEPS: [5]

OUTPUT_DIR: logs/Stream/cpu_small
