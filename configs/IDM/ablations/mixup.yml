# configs/IDM/ablations/mixup.yml
# Figure 3: Mixup of the images. Sweep MODEL.IDM.BETA_ALPHA.
_BASE_: manifold_mixup.yml
MODEL:
  IDM:
    STAGE: -1
OUTPUT_DIR: logs/IDM/ablations/mixup
