"""From posteriors to confidences, by a rule or by a logistic regression on labels (Eq. 11)."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy
from jaxtyping import Bool, Float

from alignment.methods.joint.encoding import PEOPLE
from alignment.preprocess.scenes import Scene

_LEAST_LIKENESS = 0.15  # A word that is less like a name does not count as saying it.
_FAINT = 0.02  # Pairs with less posterior are too many and too easy to learn from.
_PRIOR_MEAN, _PRIOR_STRENGTH = np.array([0.0, 1.0, -0.7, 0.0]), 2.0


class Calibration(NamedTuple):
    """The weights of `_features`, and the confidence from which to keep a fragment."""

    weights: Float[np.ndarray, " 4"]
    threshold: Float[np.ndarray, ""]

    @classmethod
    def fit(
        cls, scenes: Sequence[Scene], posteriors: Sequence[Float[np.ndarray, "T C"]]
    ) -> "Calibration":
        """Learns from labelled scenes. Where confidence is a probability, F1 peaks at F1 / 2."""
        features, right = [np.zeros((0, len(_PRIOR_MEAN)))], [np.zeros(0, bool)]
        for scene, posterior in zip(scenes, posteriors, strict=True):
            peaks = posterior.max(axis=0, initial=0)
            features.append(_features(scene, peaks)[peaks > _FAINT])
            right.append(scene.labelled_links()[:, peaks > _FAINT].sum(axis=0) > 0)
        x, y = np.concatenate(features), np.concatenate(right)

        def loss(weights: np.ndarray) -> float:
            penalty = _PRIOR_STRENGTH * np.square(weights - _PRIOR_MEAN).sum() / 2
            return penalty - scipy.special.log_expit((2 * y - 1) * (x @ weights)).sum()

        weights = scipy.optimize.minimize(loss, _PRIOR_MEAN).x
        wanted = sum(len(scene.label.events) for scene in scenes if scene.label)
        found = y[np.argsort(-x @ weights)].cumsum()
        best = np.max(2 * found / (np.arange(1, len(y) + 1) + wanted), initial=0.2)
        return cls(weights.astype(np.float32), np.asarray(best / 2, np.float32))

    def confidence(
        self, scene: Scene, posterior: Float[np.ndarray, "T C"]
    ) -> Float[np.ndarray, "T C"]:
        """Returns the probability that the utterance is about each event, word by word."""
        return scipy.special.expit(_features(scene, posterior) @ self.weights) * (
            posterior > _FAINT
        )


def is_unnamed(scene: Scene) -> Bool[np.ndarray, " C"]:
    """Returns whether none of each event's people is named. Text with no clock needs no names."""
    likeness = scene.matches[..., :PEOPLE].max(axis=(0, 2), initial=0)
    return (likeness <= _LEAST_LIKENESS) & scene.timed


def _features(scene: Scene, posterior: Float[np.ndarray, "*T C"]) -> Float[np.ndarray, "*T C 4"]:
    odds, length = (
        scipy.special.logit(posterior.clip(0.005, 0.995)),
        np.log((len(scene.words) + 1) / 10),
    )
    return np.stack(np.broadcast_arrays(1.0, odds, is_unnamed(scene), length), axis=-1)
