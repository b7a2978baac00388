"""Readers of commentary, event logs and labels, and a simulated match."""
