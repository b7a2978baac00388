"""`python -m experiments` is the `groundlab` command."""

import sys

from experiments.cli import launch

if __name__ == "__main__":
    sys.exit(launch())
