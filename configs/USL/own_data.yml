# configs/USL/own_data.yml
# For your own footage or crops, on a GPU. Set DATASETS.TARGETS, and MODEL.GUIDE if you have a model.
_BASE_: Base-USL.yml

MODEL:
  BACKBONE:
    NAME: timm/vit_small_patch16_224.dino
    STRIPES: 4
  LOSSES:
    PROXY:
      TEMPERATURE: 0.1

SOLVER:
  OPT: AdamW
  BASE_LR: 0.0004
  LAYER_DECAY: 0.8
  WEIGHT_DECAY: 0.05
  WEIGHT_DECAY_NORM: 0.0
  WEIGHT_DECAY_BIAS: 0.0
  WARMUP_ITERS: 20
  EMA: 0.9

OUTPUT_DIR: logs/USL/own_data
