"""What differs between a CPU and an accelerator: how much work to give one at a time."""

import jax

EXPORT_PLATFORMS = ("cpu", "cuda", "tpu")
"""What an exported program is lowered for, whichever of them this machine has."""

_WIDER = 200


def on_cpu() -> bool:
    """Returns whether programs run on a CPU, which gains more from skipping work."""
    return jax.default_backend() == "cpu"


def batch_size(for_cpu: int) -> int:
    """Returns a size that fits a CPU's cache as it is, and widens it to fill an accelerator."""
    return for_cpu * (1 if on_cpu() else _WIDER)
