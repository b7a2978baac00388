"""From posteriors to confidences.

Labels have no say here. People label what is wrong or unsure, so labels are no fair sample, and
a confidence or a threshold that is fitted to them turns against the posterior.
"""

import numpy as np
import scipy
from jaxtyping import Bool, Float

from alignment.methods.joint.encoding import PEOPLE
from alignment.preprocess.scenes import Scene

_LEAST_LIKENESS = 0.15  # A word that is less like a name does not count as saying it.
_UNTOLD = 20  # Further candidates that are taken to go untold, since a short text proves little.


def is_unnamed(scene: Scene) -> Bool[np.ndarray, " C"]:
    """Returns whether none of each event's people is named. Text with no clock needs no names."""
    likeness = scene.matches[..., :PEOPLE].max(axis=(0, 2), initial=0)
    return (likeness <= _LEAST_LIKENESS) & scene.timed


def fit_coverage(peaks: Float[np.ndarray, " slots"]) -> float:
    """Returns the share of candidates that are told of, by EM from their highest posteriors."""
    coverage = 0.0
    for _ in range(10):
        coverage = with_coverage(peaks, coverage).sum() / (len(peaks) + _UNTOLD)
    return coverage


def with_coverage(posterior: np.ndarray, coverage: float) -> np.ndarray:
    """Multiplies the odds by those of `coverage`, if most candidates are told of.

    The HMM draws each fragment's event afresh, so it cannot expect a text to tell of every record.
    """
    odds = max(coverage / max(1 - coverage, 0.01), 1)
    return odds * posterior / (1 + (odds - 1) * posterior)


def stored_confidence(
    weights: Float[np.ndarray, " 4"], scene: Scene, posterior: Float[np.ndarray, "T C"]
) -> Float[np.ndarray, "T C"]:
    """Applies the logistic regression that some runs of format 1 hold, so they score as logged."""
    odds = scipy.special.logit(posterior.clip(0.005, 0.995))
    features = np.broadcast_arrays(1, odds, is_unnamed(scene), np.log((len(scene.words) + 1) / 10))
    return scipy.special.expit(np.stack(features, axis=-1) @ weights) * (posterior > 0.02)
