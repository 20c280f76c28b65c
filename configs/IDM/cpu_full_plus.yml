# configs/IDM/cpu_full_plus.yml
_BASE_: [cpu_full.yml, ../parts/frugal.yml, ../parts/few_steps.yml]

SOLVER:
  MAX_EPOCH: 8
  ITERS_PER_EPOCH: 240

OUTPUT_DIR: logs/IDM/cpu_full_plus
