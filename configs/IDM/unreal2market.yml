# configs/IDM/unreal2market.yml
_BASE_: Base-IDM.yml

DATASETS:
  NAMES: [UnrealPerson]
  TARGETS: [Market1501]
  TESTS: [Market1501]

OUTPUT_DIR: logs/IDM/unreal2market
