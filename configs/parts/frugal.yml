# configs/parts/frugal.yml
# What gives IDM+ the most accuracy for its time. docs/methods.md has the reasons.
_BASE_: no_mixer.yml
CLUSTER:
  EPS: 0.0
  COLOURS: 0.8
SOLVER:
  SCHED: CosineAnnealingLR
