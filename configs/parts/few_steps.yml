# configs/parts/few_steps.yml
# For the few steps that a CPU can take: more people in a batch, less padding and a higher rate.
MODEL:
  BN:
    GROUP_SIZE: 32
INPUT:
  PADDING:
    SIZE: 4
DATALOADER:
  NUM_INSTANCE: 2
SOLVER:
  BASE_LR: 0.0008
