# The order that most lifelong re-ID papers use, with 500 identities a site.
_BASE_: Base-KRC.yml

DATASETS:
  NAMES: [Market1501, CUHKSYSU, DukeMTMC, MSMT17, CUHK03]
  TESTS: [VIPeR, PRID2011, CUHK01, CUHK02]
  MAX_IDENTITIES: 500

KRC:
  PER_SITE:
    - [1, SOLVER.ITERS_PER_EPOCH, 150, SOLVER.STEPS, [40]]
    - [MSMT17, KRC.MEMORY_LR_FACTOR, 0.01]

OUTPUT_DIR: logs/KRC/five_sets
