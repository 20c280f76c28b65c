# configs/IDM/ablations/strong_baseline.yml
# Table 1: Baseline2.
_BASE_: [../duke2market.yml, ../../parts/strong_baseline.yml]
OUTPUT_DIR: logs/IDM/ablations/strong_baseline
