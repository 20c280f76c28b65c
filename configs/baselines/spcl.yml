# configs/baselines/spcl.yml
# SpCL beside a labelled source.
_BASE_: [../IDM/msmt2market.yml, ../parts/spcl.yml]
OUTPUT_DIR: logs/baselines/spcl
