"""Sweeps: which trials there are, how they share work, and how they rank."""
