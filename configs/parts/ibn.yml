# configs/parts/ibn.yml
# IBN-ResNet-50 (Pan et al., ECCV 2018).
MODEL:
  BACKBONE:
    WITH_IBN: True
