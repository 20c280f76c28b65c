# configs/IDM/market2duke.yml
_BASE_: Base-IDM.yml

DATASETS:
  NAMES: [Market1501]
  TARGETS: [DukeMTMC]
  TESTS: [DukeMTMC]

OUTPUT_DIR: logs/IDM/market2duke
