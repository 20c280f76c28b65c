# configs/IDM/ablations/stage3.yml
# Table 2: IDM after stage 3.
_BASE_: ../duke2market.yml
MODEL:
  IDM:
    STAGE: 3
OUTPUT_DIR: logs/IDM/ablations/stage3
