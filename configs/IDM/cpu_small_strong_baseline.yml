# configs/IDM/cpu_small_strong_baseline.yml
_BASE_: [cpu_small.yml, ../parts/strong_baseline.yml]
OUTPUT_DIR: logs/IDM/cpu_small_strong_baseline
