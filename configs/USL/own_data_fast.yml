# configs/USL/own_data_fast.yml
# own_data_cpu.yml for a tracker on a CPU: smaller, and without the guide. Export it with --int8.
_BASE_: [own_data_cpu.yml, ../parts/eight_blocks.yml]

MODEL:
  BACKBONE:
    BLOCKS: 5
    STRIPES: 3
  JOIN_GUIDE: False

INPUT:
  SIZE_TRAIN: [96, 48]
  SIZE_TEST: [96, 48]
  PADDING:
    SIZE: 3

OUTPUT_DIR: logs/USL/own_data_fast
