# configs/IDM/personx2msmt.yml
_BASE_: Base-IDM.yml

DATASETS:
  NAMES: [PersonX]
  TARGETS: [MSMT17]
  TESTS: [MSMT17]

OUTPUT_DIR: logs/IDM/personx2msmt
