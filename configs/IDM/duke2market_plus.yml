_BASE_: [duke2market.yml, ../parts/plus.yml]
OUTPUT_DIR: logs/IDM/duke2market_plus
