# configs/KRC/ablations/krh_krf_msc.yml
# Table 3: KRH + KRF + MSC.
_BASE_: ../viper_market_sysu_msmt.yml
KRC:
  FEATURE_CONSOLIDATION: False
OUTPUT_DIR: logs/KRC/ablations/krh_krf_msc
