# configs/USL/cpu_small.yml
# own_data_cpu.yml on small Market. tools/make_subsets.py writes its data.
_BASE_: own_data_cpu.yml

DATASETS:
  TARGETS: [small/market]
  TESTS: [small/market]

OUTPUT_DIR: logs/USL/cpu_small
