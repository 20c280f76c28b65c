# configs/IDM/duke2market_ibn.yml
_BASE_: [duke2market.yml, ../parts/ibn.yml]
OUTPUT_DIR: logs/IDM/duke2market_ibn
