# configs/baselines/icarl.yml
_BASE_: [../KRC/viper_market_sysu_msmt.yml, ../parts/icarl.yml]
OUTPUT_DIR: logs/baselines/icarl
