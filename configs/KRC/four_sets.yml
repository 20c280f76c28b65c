# configs/KRC/four_sets.yml
# five_sets.yml without the withdrawn DukeMTMC.
_BASE_: five_sets.yml
DATASETS:
  NAMES: [Market1501, CUHKSYSUSubset, MSMT17, CUHK03]
OUTPUT_DIR: logs/KRC/four_sets
