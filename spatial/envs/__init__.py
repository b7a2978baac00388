"""The grid world: its transition rule, and planning in it."""
