"""Counts the CPU's cores, without importing JAX."""

import os
import sys


def count_cores() -> int:
    """Returns how many CPU cores this process may use."""
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
