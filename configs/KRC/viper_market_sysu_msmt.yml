# configs/KRC/viper_market_sysu_msmt.yml
# The paper's stream and unseen sets (Tables 1 and 2). Each site is scored on its own test split.
_BASE_: Base-KRC.yml

DATASETS:
  NAMES: [VIPeR, Market1501, CUHKSYSU, MSMT17]
  TESTS: [CUHK01, CUHK02, CUHK03, PRID2011]

KRC:
  PER_SITE:
    - [1, SOLVER.ITERS_PER_EPOCH, 150, SOLVER.STEPS, [40]]
    - [MSMT17, KRC.MEMORY_LR_FACTOR, 0.01]

OUTPUT_DIR: logs/KRC/viper_market_sysu_msmt
