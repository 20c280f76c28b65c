# configs/parts/source_only.yml
# No target data and plain BN. The batch is the source half alone, so halve IMS_PER_BATCH.
MODEL:
  META_ARCHITECTURE: PairedBaseline
  BN:
    PER_DOMAIN: False
  LOSSES:
    NAME: [CrossEntropyLoss, TripletLoss]
DATASETS:
  TARGETS: []
