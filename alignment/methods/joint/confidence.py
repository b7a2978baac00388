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


def is_unnamed(scene: Scene) -> Bool[np.ndarray, " C"]:
    """Returns whether none of each event's people is named. Text with no clock needs no names."""
    likeness = scene.matches[..., :PEOPLE].max(axis=(0, 2), initial=0)
    return (likeness <= _LEAST_LIKENESS) & scene.timed


def stored_confidence(
    weights: Float[np.ndarray, " 4"], scene: Scene, posterior: Float[np.ndarray, "T C"]
) -> Float[np.ndarray, "T C"]:
    """Applies the logistic regression that some runs of format 1 hold, so they score as logged."""
    odds = scipy.special.logit(posterior.clip(0.005, 0.995))
    features = np.broadcast_arrays(1, odds, is_unnamed(scene), np.log((len(scene.words) + 1) / 10))
    return scipy.special.expit(np.stack(features, axis=-1) @ weights) * (posterior > 0.02)
