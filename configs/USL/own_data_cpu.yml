# own_data.yml at a size that a CPU can train.
_BASE_: [Base-USL.yml, ../parts/cpu_small.yml, ../parts/few_steps.yml]

MODEL:
  BACKBONE:
    LAST_STRIDE: 1

INPUT:
  REA:
    ENABLED: False  # it costs on a few thousand images, and pays on Market's 13,000

SOLVER:
  IMS_PER_BATCH: 32
  MAX_EPOCH: 10

OUTPUT_DIR: logs/USL/own_data_cpu
