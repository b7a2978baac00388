"""How many trials of a job fit in memory at once."""

import os
from collections.abc import Sequence
from typing import Any

_USABLE = 0.8  # The rest is for the data, for validation and for gaps between arrays.


def trials_that_fit(trial_bytes: int, devices: Sequence[Any]) -> int:
    """Returns how many trials of that size `devices` hold together, and at least one."""
    limits = [(device.memory_stats() or {}).get("bytes_limit", 0) for device in devices]
    if all(limits):
        return max(1, int(_USABLE * min(limits) / trial_bytes) * len(devices))
    shared = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")  # By a CPU's devices.
    return max(1, int(_USABLE * shared / trial_bytes))


def is_out_of_memory(error: Exception) -> bool:
    """Returns whether the host or a device could not allocate an array."""
    return isinstance(error, MemoryError) or "RESOURCE_EXHAUSTED" in str(error)
