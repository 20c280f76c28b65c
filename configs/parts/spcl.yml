# configs/parts/spcl.yml
# SpCL (Ge et al., NeurIPS 2020).
MODEL:
  META_ARCHITECTURE: PairedBaseline
  LOSSES:
    NAME: [HybridMemoryLoss]
DATALOADER:
  SAMPLER_TRAIN: MultipleGallerySampler
CLUSTER:
  NAME: SelfPaced
