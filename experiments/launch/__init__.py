"""Where work runs: on which devices, on which hosts, or under Slurm."""
