# configs/baselines/spcl_cpu_small.yml
_BASE_: [../IDM/cpu_small.yml, ../parts/spcl.yml]
OUTPUT_DIR: logs/baselines/spcl_cpu_small
