# configs/KRC/cpu_small.yml
# The KRC protocol for a CPU. tools/make_subsets.py writes its data; docs/results.md has its scores.
_BASE_: [Base-KRC.yml, ../parts/cpu_small.yml]

DATASETS:
  NAMES: [small/viper, small/market, small/cuhk03]
  TESTS: [small/prid]

SOLVER:
  MAX_EPOCH: 6
  ITERS_PER_EPOCH: 30
  STEPS: [5]
  WARMUP_EPOCHS: 0

KRC:
  PER_SITE: []

OUTPUT_DIR: logs/KRC/cpu_small
