_BASE_: [viper_market_sysu_msmt.yml, ../parts/no_exemplars.yml]

SOLVER:
  IMS_PER_BATCH: 128

OUTPUT_DIR: logs/KRC/viper_market_sysu_msmt_no_exemplars
