_BASE_: [cpu_small.yml, ../parts/no_exemplars.yml, ../parts/no_mixer.yml]

SOLVER:
  IMS_PER_BATCH: 32

OUTPUT_DIR: logs/Stream/cpu_small_no_exemplars
