# configs/IDM/unreal2duke.yml
_BASE_: Base-IDM.yml

DATASETS:
  NAMES: [UnrealPerson]
  TARGETS: [DukeMTMC]
  TESTS: [DukeMTMC]

OUTPUT_DIR: logs/IDM/unreal2duke
