"""The spatial system as an experiment."""
