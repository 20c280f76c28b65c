# configs/KRC/five_sets.yml
# The standard lifelong protocol (Pu et al., CVPR 2021) in its first order.
_BASE_: Base-KRC.yml

DATASETS:
  NAMES: [Market1501, CUHKSYSUSubset, DukeMTMC, MSMT17, CUHK03]
  TESTS: [VIPeR, PRID2011, GRID, iLIDS, CUHK01, CUHK02, SenseReID]
  MAX_IDENTITIES: 500

KRC:
  PER_SITE:
    - [1, SOLVER.ITERS_PER_EPOCH, 150, SOLVER.STEPS, [40]]
    - [MSMT17, KRC.MEMORY_LR_FACTOR, 0.01]

OUTPUT_DIR: logs/KRC/five_sets
