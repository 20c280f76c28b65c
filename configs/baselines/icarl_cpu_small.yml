# configs/baselines/icarl_cpu_small.yml
_BASE_: [../KRC/cpu_small.yml, ../parts/icarl.yml]
OUTPUT_DIR: logs/baselines/icarl_cpu_small
