"""From a model to mAP, CMC, mINP and verification thresholds."""
