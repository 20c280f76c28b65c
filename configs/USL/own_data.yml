# For your own footage or crops, on a GPU. Set DATASETS.TARGETS; see docs/footage.md.
_BASE_: Base-USL.yml

OUTPUT_DIR: logs/USL/own_data
