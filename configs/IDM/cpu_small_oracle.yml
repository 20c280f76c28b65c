# configs/IDM/cpu_small_oracle.yml
_BASE_: [cpu_small_strong_baseline.yml, ../parts/oracle.yml]
OUTPUT_DIR: logs/IDM/cpu_small_oracle
