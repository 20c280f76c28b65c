# configs/Stream/market_cuhk03_msmt_no_exemplars.yml
_BASE_: [own_data.yml, ../parts/no_exemplars.yml]

DATASETS:
  NAMES: [Market1501]
  TARGETS: [CUHK03, MSMT17]
  TESTS: [VIPeR, PRID2011]

SOLVER:
  IMS_PER_BATCH: 64

OUTPUT_DIR: logs/Stream/market_cuhk03_msmt_no_exemplars
