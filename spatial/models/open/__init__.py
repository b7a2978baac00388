"""The open planner: more relations than the planner has, and a reader that can learn them."""
