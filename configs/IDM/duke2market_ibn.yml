_BASE_: [duke2market.yml, ../parts/ibn.yml]
OUTPUT_DIR: logs/IDM/duke2market_ibn
