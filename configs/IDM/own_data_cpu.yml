# configs/IDM/own_data_cpu.yml
# own_data.yml at a size that a CPU can train.
_BASE_: [own_data.yml, ../parts/cpu_small.yml, ../parts/few_steps.yml]

SOLVER:
  MAX_EPOCH: 8
  ITERS_PER_EPOCH: 0

OUTPUT_DIR: logs/IDM/own_data_cpu
