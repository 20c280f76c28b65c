# configs/baselines/cluster_contrast_cpu_small.yml
_BASE_: [cluster_contrast.yml, ../parts/cpu_small.yml]

DATASETS:
  TARGETS: [small/market]
  TESTS: [small/market]

DATALOADER:
  NUM_INSTANCE: 4

SOLVER:
  MAX_EPOCH: 10
  ITERS_PER_EPOCH: 50
  STEPS: [8]

OUTPUT_DIR: logs/baselines/cluster_contrast_cpu_small
