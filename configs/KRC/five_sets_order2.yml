# configs/KRC/five_sets_order2.yml
_BASE_: five_sets.yml
DATASETS:
  NAMES: [DukeMTMC, MSMT17, Market1501, CUHKSYSUSubset, CUHK03]
OUTPUT_DIR: logs/KRC/five_sets_order2
