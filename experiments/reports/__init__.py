"""What is shown of runs and sweeps: summaries, text tables, pages and the paper's figures."""
