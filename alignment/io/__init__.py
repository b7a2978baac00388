"""Readers of commentary, event logs and labels."""
