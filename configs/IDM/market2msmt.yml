# configs/IDM/market2msmt.yml
_BASE_: Base-IDM.yml

DATASETS:
  NAMES: [Market1501]
  TARGETS: [MSMT17]
  TESTS: [MSMT17]

OUTPUT_DIR: logs/IDM/market2msmt
