"""Sources of tasks: the Puddle World reader and the generator."""
