# configs/Stream/cpu_small_no_memory.yml
# Adapting site after site, each from the last one's weights and beside the labelled source.
_BASE_: cpu_small.yml

KRC:
  REFERENCE: source
  DISTILLATION: none

OUTPUT_DIR: logs/Stream/cpu_small_no_memory
