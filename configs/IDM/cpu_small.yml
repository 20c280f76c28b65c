# configs/IDM/cpu_small.yml
# The IDM protocol for a CPU. tools/make_subsets.py writes its data; docs/results.md has its scores.
_BASE_: [Base-IDM.yml, ../parts/cpu_small.yml]

DATASETS:
  NAMES: [small/cuhk03]
  TARGETS: [small/market]
  TESTS: [small/market]

SOLVER:
  MAX_EPOCH: 10
  ITERS_PER_EPOCH: 50
  STEPS: [8]

OUTPUT_DIR: logs/IDM/cpu_small
