# configs/IDM/cpu_full_source_only.yml
_BASE_: [cpu_full.yml, ../parts/source_only.yml]
SOLVER:
  IMS_PER_BATCH: 32
OUTPUT_DIR: logs/IDM/cpu_full_source_only
