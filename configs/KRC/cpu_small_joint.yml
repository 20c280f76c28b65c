# configs/KRC/cpu_small_joint.yml
# The three sites pooled, for as many steps as they take in turn.
_BASE_: cpu_small.yml

TRAINER: SiteTrainer

DATASETS:
  TESTS: [small/viper, small/market, small/cuhk03, small/prid]

SOLVER:
  IMS_PER_BATCH: 32
  ITERS_PER_EPOCH: 90

OUTPUT_DIR: logs/KRC/cpu_small_joint
