# configs/baselines/ucir.yml
_BASE_: [../KRC/viper_market_sysu_msmt.yml, ../parts/ucir.yml]
OUTPUT_DIR: logs/baselines/ucir
