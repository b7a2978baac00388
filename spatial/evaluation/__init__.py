"""Metrics of one value map, and statistics over many tasks."""
