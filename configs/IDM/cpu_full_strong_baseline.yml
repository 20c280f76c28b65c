# configs/IDM/cpu_full_strong_baseline.yml
_BASE_: [cpu_full.yml, ../parts/strong_baseline.yml]
OUTPUT_DIR: logs/IDM/cpu_full_strong_baseline
