"""The planner. `reader` parses, `grounding` finds the goal, and `model` plans a way there."""
