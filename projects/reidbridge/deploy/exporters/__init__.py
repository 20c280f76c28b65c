"""The forms that a model can leave in."""
