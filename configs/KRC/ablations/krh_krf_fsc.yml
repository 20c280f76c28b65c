# configs/KRC/ablations/krh_krf_fsc.yml
# Table 3: KRH + KRF + FSC.
_BASE_: ../viper_market_sysu_msmt.yml
KRC:
  MODEL_CONSOLIDATION: False
OUTPUT_DIR: logs/KRC/ablations/krh_krf_fsc
