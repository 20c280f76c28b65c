# configs/IDM/cpu_small_plus.yml
_BASE_: [cpu_small.yml, ../parts/plus.yml]

INPUT:
  PADDING:
    SIZE: 4

OUTPUT_DIR: logs/IDM/cpu_small_plus
