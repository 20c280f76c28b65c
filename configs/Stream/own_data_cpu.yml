# configs/Stream/own_data_cpu.yml
# own_data.yml at a size that a CPU can train.
_BASE_: [own_data.yml, ../parts/cpu_small.yml, ../parts/few_steps.yml]

MODEL:
  BACKBONE:
    STEM_POOL: fastreid  # so that the model exports exactly to stock fast-reid

SOLVER:
  MAX_EPOCH: 6
  ITERS_PER_EPOCH: 0

OUTPUT_DIR: logs/Stream/own_data_cpu
