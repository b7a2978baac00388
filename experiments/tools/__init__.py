"""What is built on runs and their analysis, and is used only by the command line."""
