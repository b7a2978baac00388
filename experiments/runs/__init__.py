"""A run folder: its description, its checkpoints and its logs."""
