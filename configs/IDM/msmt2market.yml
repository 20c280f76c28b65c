# configs/IDM/msmt2market.yml
_BASE_: Base-IDM.yml

DATASETS:
  NAMES: [MSMT17]
  TARGETS: [Market1501]
  TESTS: [Market1501]

OUTPUT_DIR: logs/IDM/msmt2market
