# configs/KRC/ablations/krh_msc_fsc.yml
# Table 3: KRH + MSC + FSC.
_BASE_: ../viper_market_sysu_msmt.yml
KRC:
  REFRESH: False
OUTPUT_DIR: logs/KRC/ablations/krh_msc_fsc
