"""The alignment system as an experiment."""
