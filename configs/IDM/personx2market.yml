# configs/IDM/personx2market.yml
_BASE_: Base-IDM.yml

DATASETS:
  NAMES: [PersonX]
  TARGETS: [Market1501]
  TESTS: [Market1501]

OUTPUT_DIR: logs/IDM/personx2market
