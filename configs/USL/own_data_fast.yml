# own_data_cpu.yml for a tracker on a CPU: a quarter of the network, deployed without the guide.
_BASE_: own_data_cpu.yml

MODEL:
  BACKBONE:
    BLOCKS: 3
  JOIN_GUIDE: False

OUTPUT_DIR: logs/USL/own_data_fast
