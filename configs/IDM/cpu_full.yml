# configs/IDM/cpu_full.yml
# The paper's recipe on all of CUHK03 and Market-1501, with the CPU protocols' network.
_BASE_: [Base-IDM.yml, ../parts/cpu_small.yml]

DATASETS:
  NAMES: [CUHK03]
  TARGETS: [Market1501]
  TESTS: [Market1501]

SOLVER:
  MAX_EPOCH: 5
  ITERS_PER_EPOCH: 200
  STEPS: [4]

OUTPUT_DIR: logs/IDM/cpu_full
