# configs/Stream/cpu_small_no_exemplars.yml
_BASE_: [cpu_small_frugal.yml, ../parts/no_exemplars.yml]

SOLVER:
  IMS_PER_BATCH: 32

OUTPUT_DIR: logs/Stream/cpu_small_no_exemplars
