# configs/Stream/own_data.yml
# Site after site, labelled (DATASETS.NAMES) or not (TARGETS), each ending with one network.
# docs/deployment.md follows a deployment of it.
_BASE_: [Base-Stream.yml, ../parts/frugal.yml]

KRC:
  MERGE: 0.25

OUTPUT_DIR: logs/Stream/own_data
