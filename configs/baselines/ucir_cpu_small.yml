# configs/baselines/ucir_cpu_small.yml
_BASE_: [../KRC/cpu_small.yml, ../parts/ucir.yml]
OUTPUT_DIR: logs/baselines/ucir_cpu_small
