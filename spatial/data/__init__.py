"""Sources of tasks: task files, the published data sets and the generator."""
