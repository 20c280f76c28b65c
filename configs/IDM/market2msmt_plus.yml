# configs/IDM/market2msmt_plus.yml
_BASE_: [market2msmt.yml, ../parts/plus.yml]
SOLVER:
  AMP:
    ENABLED: True
OUTPUT_DIR: logs/IDM/market2msmt_plus
