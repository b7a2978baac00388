"""The names under which weights are exported and displayed."""

from typing import Any

import jax
import numpy as np


def named_arrays(tree: Any) -> dict[str, np.ndarray]:
    """Returns each leaf under its path, such as `lstm/recurrent`, in the order of the leaves."""
    return {
        jax.tree_util.keystr(path, simple=True, separator="/"): np.asarray(leaf, order="C")
        for path, leaf in jax.tree.leaves_with_path(tree)
    }
