"""What a run stores: the checkpoint format, the run folder, resuming and starting weights."""
