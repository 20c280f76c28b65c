# configs/Stream/cpu_small_frugal.yml
# The recommended recipe on Stream's protocol.
_BASE_: own_data_cpu.yml

DATASETS:
  NAMES: [small/viper]
  TARGETS: [small/market, small/cuhk03]
  TESTS: [small/prid]

SOLVER:
  ITERS_PER_EPOCH: 75

OUTPUT_DIR: logs/Stream/cpu_small_frugal
