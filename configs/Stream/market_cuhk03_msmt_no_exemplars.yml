_BASE_: [market_cuhk03_msmt.yml, ../parts/no_exemplars.yml, ../parts/no_mixer.yml]

SOLVER:
  IMS_PER_BATCH: 64

OUTPUT_DIR: logs/Stream/market_cuhk03_msmt_no_exemplars
