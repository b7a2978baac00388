"""The model that moves blocks in continuous coordinates."""
