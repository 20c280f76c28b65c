# configs/KRC/cpu_small_finetune.yml
_BASE_: [cpu_small.yml, ../parts/finetune.yml]

SOLVER:
  IMS_PER_BATCH: 32

OUTPUT_DIR: logs/KRC/cpu_small_finetune
