"""A module for each command, with a `run(args)`. `experiments.cli` declares the arguments."""
