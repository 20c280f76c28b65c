_BASE_: [market2msmt.yml, ../parts/plus.yml]
OUTPUT_DIR: logs/IDM/market2msmt_plus
