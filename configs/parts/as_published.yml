# configs/parts/as_published.yml
# What the code of IDM's and KRC's authors has in common, and fast-reid does otherwise.
MODEL:
  BN:
    RUNNING: first
INPUT:
  REA:
    BOXES: zhong
    VALUE: [151.996575, 142.32672, 126.82425]  # ImageNet's mean, written after normalising
SOLVER:
  AMP:
    ENABLED: False
