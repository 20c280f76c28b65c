# configs/IDM/msmt2duke.yml
_BASE_: Base-IDM.yml

DATASETS:
  NAMES: [MSMT17]
  TARGETS: [DukeMTMC]
  TESTS: [DukeMTMC]

OUTPUT_DIR: logs/IDM/msmt2duke
