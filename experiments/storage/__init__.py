"""Where files live, how they are written, and how moved or older ones are read."""
