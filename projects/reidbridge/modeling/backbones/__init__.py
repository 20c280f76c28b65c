"""fast-reid's backbones, and the stages that each consists of."""
