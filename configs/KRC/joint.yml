# configs/KRC/joint.yml
# The four sites pooled: an upper bound.
_BASE_: viper_market_sysu_msmt.yml
TRAINER: SiteTrainer
DATASETS:
  TESTS: [VIPeR, Market1501, CUHKSYSU, MSMT17, CUHK01, CUHK02, CUHK03, PRID2011]
SOLVER:
  IMS_PER_BATCH: 128
  STEPS: [40]
OUTPUT_DIR: logs/KRC/joint
