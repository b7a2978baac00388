"""Records the code and the hardware that a run was launched with."""

import datetime
import functools
import importlib.metadata
import os
import platform
import subprocess
from pathlib import Path
from typing import Any

import jax

_PACKAGES = (
    "groundlab",
    "jax",
    "jaxlib",
    "flax",
    "optax",
    "chex",
    "numpy",
    "ml_collections",
    "orbax-checkpoint",
)


def describe_launch(step: int) -> dict[str, Any]:
    """Returns what is about to train from `step`: versions, git commit and devices."""
    return {
        "step": step,
        "time": datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds"),
        "python": platform.python_version(),
        "packages": {name: _version(name) for name in _PACKAGES},
        "git_commit": _git_commit(),
        "devices": [device.device_kind for device in jax.devices()],
        "processes": jax.process_count(),
        "precision": jax.config.values["jax_default_matmul_precision"],
        "xla_flags": os.environ.get("XLA_FLAGS"),
    }


@functools.cache
def _version(package: str) -> str | None:
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        return None


@functools.cache  # Of the code that this process has imported.
def _git_commit() -> str | None:
    """Returns the checkout's commit, with `-dirty` if it has changes. A wheel has none."""
    root = Path(__file__).parents[2]
    if not (root / ".git").exists():
        return None
    command = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
    try:
        return subprocess.check_output(
            command, cwd=root, text=True, stderr=subprocess.DEVNULL
        ).strip()
    except (OSError, subprocess.CalledProcessError):
        return None
