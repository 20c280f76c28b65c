# configs/IDM/ablations/oracle.yml
# Table 1: Oracle.
_BASE_: [naive_baseline.yml, ../../parts/oracle.yml]
OUTPUT_DIR: logs/IDM/ablations/oracle
