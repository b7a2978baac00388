"""Models that infer the goal and then plan. A reader parses, and `ground` finds the cell."""
