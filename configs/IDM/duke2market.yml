# configs/IDM/duke2market.yml
_BASE_: Base-IDM.yml

DATASETS:
  NAMES: [DukeMTMC]
  TARGETS: [Market1501]
  TESTS: [Market1501]

OUTPUT_DIR: logs/IDM/duke2market
