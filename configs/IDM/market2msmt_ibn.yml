_BASE_: [market2msmt.yml, ../parts/ibn.yml]
OUTPUT_DIR: logs/IDM/market2msmt_ibn
