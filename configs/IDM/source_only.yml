# configs/IDM/source_only.yml
# Supervised training on the source, scored on the target: what adaptation starts from.
_BASE_: [duke2market.yml, ../parts/source_only.yml]
SOLVER:
  IMS_PER_BATCH: 64
OUTPUT_DIR: logs/IDM/source_only
