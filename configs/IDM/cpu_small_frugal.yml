# configs/IDM/cpu_small_frugal.yml
_BASE_: [cpu_small.yml, ../parts/frugal.yml, ../parts/few_steps.yml]

SOLVER:
  MAX_EPOCH: 6
  ITERS_PER_EPOCH: 75

OUTPUT_DIR: logs/IDM/cpu_small_frugal
