# configs/USL/market.yml
# All of Market-1501 without its identities, at the size of the papers that use no source.
_BASE_: Base-USL.yml

DATASETS:
  TARGETS: [Market1501]
  TESTS: [Market1501]

OUTPUT_DIR: logs/USL/market
