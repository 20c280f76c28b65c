# configs/parts/eight_blocks.yml
# Over USL/own_data_cpu.yml: two thirds of the network, which trains and embeds sooner.
MODEL:
  BACKBONE:
    BLOCKS: 8

INPUT:
  REA:
    ENABLED: False
  CJ:
    ENABLED: False

SOLVER:
  BASE_LR: 0.0004
  LAYER_DECAY: 0.7
  MAX_EPOCH: 7
