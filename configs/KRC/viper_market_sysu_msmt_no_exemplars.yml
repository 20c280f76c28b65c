# configs/KRC/viper_market_sysu_msmt_no_exemplars.yml
# The paper's stream and unseen sets, by the recipe of cpu_small_no_exemplars.yml.
_BASE_: [../Stream/own_data.yml, ../parts/no_exemplars.yml]

DATASETS:
  NAMES: [VIPeR, Market1501, CUHKSYSU, MSMT17]
  TESTS: [CUHK01, CUHK02, CUHK03, PRID2011]

SOLVER:
  IMS_PER_BATCH: 64

OUTPUT_DIR: logs/KRC/viper_market_sysu_msmt_no_exemplars
