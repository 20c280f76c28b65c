# configs/parts/strong_baseline.yml
# IDM's Baseline2: no mixer, and XBM.
MODEL:
  META_ARCHITECTURE: PairedBaseline
  LOSSES:
    NAME: [CrossEntropyLoss, TripletLoss, XBMLoss]
