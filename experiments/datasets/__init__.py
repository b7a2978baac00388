"""Data sets: where they live, how they are fetched, and which tasks a config asks for."""
