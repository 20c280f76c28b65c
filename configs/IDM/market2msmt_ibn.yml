# configs/IDM/market2msmt_ibn.yml
_BASE_: [market2msmt.yml, ../parts/ibn.yml]
OUTPUT_DIR: logs/IDM/market2msmt_ibn
