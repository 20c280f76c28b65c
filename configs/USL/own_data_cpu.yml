# own_data.yml at a size that a CPU can train.
_BASE_: [Base-USL.yml, ../parts/cpu_small.yml]

MODEL:
  BN:
    GROUP_SIZE: 32

INPUT:
  PADDING:
    SIZE: 4

SOLVER:
  IMS_PER_BATCH: 32
  MAX_EPOCH: 20

OUTPUT_DIR: logs/USL/own_data_cpu
