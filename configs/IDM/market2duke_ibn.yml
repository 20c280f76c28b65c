# configs/IDM/market2duke_ibn.yml
_BASE_: [market2duke.yml, ../parts/ibn.yml]
OUTPUT_DIR: logs/IDM/market2duke_ibn
