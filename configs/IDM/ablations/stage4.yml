# configs/IDM/ablations/stage4.yml
# Table 2: IDM after stage 4.
_BASE_: ../duke2market.yml
MODEL:
  IDM:
    STAGE: 4
OUTPUT_DIR: logs/IDM/ablations/stage4
