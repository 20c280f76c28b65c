# configs/IDM/ablations/stage1.yml
# Table 2: IDM after stage 1.
_BASE_: ../duke2market.yml
MODEL:
  IDM:
    STAGE: 1
OUTPUT_DIR: logs/IDM/ablations/stage1
