"""Summaries of many tasks' scores, on the host."""

import numpy as np
from jaxtyping import Float

_BINS = 10


def calibration_error(confidence: Float[np.ndarray, "N"], correct: Float[np.ndarray, "N"]) -> float:
    """Returns the mean gap between confidence and accuracy, within ten bands of confidence."""
    band = np.minimum((confidence * _BINS).astype(int), _BINS - 1)
    return float(np.abs(np.bincount(band, confidence - correct)).sum() / len(confidence))
