# own_data.yml at a size that a CPU can train.
_BASE_: [own_data.yml, ../parts/cpu_small.yml]

INPUT:
  PADDING:
    SIZE: 4

SOLVER:
  MAX_EPOCH: 10
  ITERS_PER_EPOCH: 50
  STEPS: [8]

OUTPUT_DIR: logs/IDM/own_data_cpu
