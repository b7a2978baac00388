"""Compares runs and sweeps. docs/comparing.md gives the method."""
