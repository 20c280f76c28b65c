# configs/IDM/cpu_small_source_only.yml
_BASE_: [cpu_small.yml, ../parts/source_only.yml]
SOLVER:
  IMS_PER_BATCH: 32
OUTPUT_DIR: logs/IDM/cpu_small_source_only
