"""What the sides of the alignment benchmarks must agree on."""

import numpy as np
import numpy.typing as npt

from experiments.tools.bench.measuring import Answer


def log_objectives(
    weights: npt.ArrayLike, examples: np.ndarray, labels: np.ndarray, costs: np.ndarray
) -> Answer:
    """Returns each problem's, as a logarithm so that a difference is a share of it."""
    rows = np.asarray(weights, np.float64)
    slack = np.maximum(1 - labels * np.einsum("bnf,bf->bn", examples, rows), 0)
    return {"log_objective": np.log((rows**2).sum(axis=1) / 2 + (costs * slack**2).sum(axis=1))}


def smoothed(emit: np.ndarray, log_likelihood: npt.ArrayLike, *gradient: npt.ArrayLike) -> Answer:
    """Returns what the sides of `forward_backward` must agree on."""
    by_weight = dict(zip(("emit", "stay", "leave", "arrive", "order"), gradient, strict=True))
    return by_weight | {"log_likelihood": log_likelihood, "posterior": emit * by_weight["emit"]}
