# configs/IDM/duke2msmt_ibn.yml
_BASE_: [duke2msmt.yml, ../parts/ibn.yml]
OUTPUT_DIR: logs/IDM/duke2msmt_ibn
