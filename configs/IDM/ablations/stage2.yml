# configs/IDM/ablations/stage2.yml
# Table 2: IDM after stage 2.
_BASE_: ../duke2market.yml
MODEL:
  IDM:
    STAGE: 2
OUTPUT_DIR: logs/IDM/ablations/stage2
