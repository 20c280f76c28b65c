# configs/KRC/cpu_small_frugal.yml
# The recommended recipe on KRC's protocol, with its steps and its number of exemplars.
_BASE_: ../Stream/own_data_cpu.yml

DATASETS:
  NAMES: [small/viper, small/market, small/cuhk03]
  TESTS: [small/prid]

KRC:
  EXEMPLARS:
    IDENTITIES: 250
    PER_IDENTITY: 2

SOLVER:
  ITERS_PER_EPOCH: 30

OUTPUT_DIR: logs/KRC/cpu_small_frugal
