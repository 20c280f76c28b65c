# configs/IDM/unreal2msmt.yml
_BASE_: Base-IDM.yml

DATASETS:
  NAMES: [UnrealPerson]
  TARGETS: [MSMT17]
  TESTS: [MSMT17]

OUTPUT_DIR: logs/IDM/unreal2msmt
