# configs/KRC/ablations/krh_krf.yml
# Table 3: KRH + KRF.
_BASE_: ../viper_market_sysu_msmt.yml
KRC:
  MODEL_CONSOLIDATION: False
  FEATURE_CONSOLIDATION: False
OUTPUT_DIR: logs/KRC/ablations/krh_krf
