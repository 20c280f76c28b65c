# configs/IDM/personx2duke.yml
_BASE_: Base-IDM.yml

DATASETS:
  NAMES: [PersonX]
  TARGETS: [DukeMTMC]
  TESTS: [DukeMTMC]

OUTPUT_DIR: logs/IDM/personx2duke
