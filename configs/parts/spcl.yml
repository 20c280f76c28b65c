# SpCL (Ge et al., NeurIPS 2020).
MODEL:
  META_ARCHITECTURE: PairedBaseline
  LOSSES:
    NAME: [HybridMemoryLoss]
CLUSTER:
  NAME: SelfPaced
