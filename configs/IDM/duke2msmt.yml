# configs/IDM/duke2msmt.yml
_BASE_: Base-IDM.yml

DATASETS:
  NAMES: [DukeMTMC]
  TARGETS: [MSMT17]
  TESTS: [MSMT17]

OUTPUT_DIR: logs/IDM/duke2msmt
