# configs/IDM/ablations/naive_baseline.yml
# Table 1: Baseline1.
_BASE_: strong_baseline.yml
MODEL:
  LOSSES:
    NAME: [CrossEntropyLoss, TripletLoss]
OUTPUT_DIR: logs/IDM/ablations/naive_baseline
