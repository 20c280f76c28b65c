# configs/parts/icarl.yml
# iCaRL (Rebuffi et al., CVPR 2017).
_BASE_: rehearsal_baseline.yml
MODEL:
  HEADS:
    NAME: CentredHead
  LOSSES:
    NAME: [ICaRLLoss]
