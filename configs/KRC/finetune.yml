# configs/KRC/finetune.yml
# Plain fine-tuning, site after site.
_BASE_: [viper_market_sysu_msmt.yml, ../parts/finetune.yml]
SOLVER:
  IMS_PER_BATCH: 128
OUTPUT_DIR: logs/KRC/finetune
