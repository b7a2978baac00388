"""The `groundlab` command. `arguments` parses, `commands/` works, and `main` joins them."""

from experiments.cli.main import launch, main

__all__ = ["launch", "main"]
