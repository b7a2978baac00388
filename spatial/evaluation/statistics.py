"""Summaries of many tasks' scores, on the host."""

from collections.abc import Hashable, Sequence

import numpy as np
from jaxtyping import Float

_RESAMPLES = 2_000
_BINS = 10


def bootstrap_over_maps(
    scores: Float[np.ndarray, "N"], maps: Sequence[Hashable]
) -> tuple[float, float]:
    """Returns a 95% percentile interval for the mean of `scores`. The same input gives the same.

    Whole maps are drawn again, not tasks, because the tasks of one map succeed and fail together.
    """
    numbers = {name: number for number, name in enumerate(dict.fromkeys(maps))}
    index = [numbers[name] for name in maps]
    totals, counts = np.bincount(index, scores), np.bincount(index)
    drawn = np.random.default_rng(0).integers(len(counts), size=(_RESAMPLES, len(counts)))
    low, high = np.percentile(totals[drawn].sum(axis=1) / counts[drawn].sum(axis=1), [2.5, 97.5])
    return float(low), float(high)


def calibration_error(confidence: Float[np.ndarray, "N"], correct: Float[np.ndarray, "N"]) -> float:
    """Returns the mean gap between confidence and accuracy, within ten bands of confidence."""
    band = np.minimum((confidence * _BINS).astype(int), _BINS - 1)
    return float(np.abs(np.bincount(band, confidence - correct)).sum() / len(confidence))
