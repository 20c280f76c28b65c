# configs/IDM/ablations/oracle_xbm.yml
# Table 1: Oracle + XBM.
_BASE_: [strong_baseline.yml, ../../parts/oracle.yml]
OUTPUT_DIR: logs/IDM/ablations/oracle_xbm
