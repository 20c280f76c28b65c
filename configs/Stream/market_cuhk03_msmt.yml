# configs/Stream/market_cuhk03_msmt.yml
_BASE_: Base-Stream.yml

DATASETS:
  NAMES: [Market1501]
  TARGETS: [CUHK03, MSMT17]
  TESTS: [VIPeR, PRID2011]

KRC:
  PER_SITE:
    - [MSMT17, CLUSTER.EPS, 0.6]

OUTPUT_DIR: logs/Stream/market_cuhk03_msmt
