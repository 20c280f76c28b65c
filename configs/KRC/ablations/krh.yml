# configs/KRC/ablations/krh.yml
# Table 3: KRH.
_BASE_: ../viper_market_sysu_msmt.yml
KRC:
  REFRESH: False
  MODEL_CONSOLIDATION: False
  FEATURE_CONSOLIDATION: False
OUTPUT_DIR: logs/KRC/ablations/krh
