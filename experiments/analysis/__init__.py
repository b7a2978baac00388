"""Scores, intervals, tables, plots and reports of runs and sweeps."""
