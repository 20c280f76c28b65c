"""From image files to checked pools of crops, and from those to batches."""
