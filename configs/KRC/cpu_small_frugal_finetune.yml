# configs/KRC/cpu_small_frugal_finetune.yml
# What cpu_small_frugal.yml and cpu_small_no_exemplars.yml give with nothing against forgetting.
_BASE_: [cpu_small_frugal.yml, ../parts/finetune.yml]

KRC:
  MERGE: 0.0

SOLVER:
  IMS_PER_BATCH: 32

OUTPUT_DIR: logs/KRC/cpu_small_frugal_finetune
