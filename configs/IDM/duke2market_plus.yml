# configs/IDM/duke2market_plus.yml
_BASE_: [duke2market.yml, ../parts/plus.yml]
SOLVER:
  AMP:
    ENABLED: True
OUTPUT_DIR: logs/IDM/duke2market_plus
