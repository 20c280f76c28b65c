# configs/parts/oracle.yml
# The target's true identities instead of clusters: an upper bound, not a method.
CLUSTER:
  ORACLE: True
