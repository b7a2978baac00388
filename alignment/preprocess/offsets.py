"""The likelihood of a name, given when its bearer is in events. It sets the commentary's clock."""

from collections.abc import Iterable, Sequence

import numpy as np
import scipy
from jaxtyping import Float, Int

_STEP = 0.5  # Seconds between the offsets that are tried.
_REACHES = np.array([1.0, 2.0, 3.0, 4.5])  # An event counts for more, the more of these it is in.
_CURRENT = 0.5  # The share of mentions that are taken to be about what is going on.
_CONVINCING = 10.0  # The log likelihood ratio by which an offset must beat none.


class Activity:
    """When each name of a period is in an event.

    Args:
        times: Of the events.
        names: The ids of each event's names.
    """

    def __init__(self, times: Float[np.ndarray, " E"], names: Int[np.ndarray, "E R"]) -> None:
        span = np.ptp(times) + 2 * _REACHES.max() if len(times) else 0.0
        self._steps = {
            name: _steps(times[(names == name).any(axis=1)], span) for name in np.unique(names)
        }

    def evidence(self, name: int, times: Float[np.ndarray, "*any"]) -> Float[np.ndarray, "*any"]:
        """Returns the log likelihood ratio that words said at these `times` are about `name`."""
        edges, ratios = self._steps[name]
        return ratios[np.searchsorted(edges, times)]

    def total(
        self, names: Iterable[int], times: Float[np.ndarray, "M S"]
    ) -> Float[np.ndarray, " S"]:
        """Returns the evidence of M mentions together, at each of S guesses of their times."""
        return sum(map(self.evidence, names, times), np.zeros(times.shape[1]))

    def offset(self, names: Sequence[int], times: Float[np.ndarray, " M"], limit: float) -> float:
        """Returns how late after their events `names` are said, if that is clear, or else 0."""
        if not (steps := int(limit / _STEP)):
            return 0.0
        offsets, fit = _STEP * np.arange(-steps, steps + 1), np.zeros(2 * steps + 1)
        for name in set(names):
            fit += self.evidence(name, times[np.equal(names, name), None] - offsets).sum(axis=0)
        fit = scipy.ndimage.gaussian_filter1d(fit, sigma=1 / _STEP)
        return float(offsets[fit.argmax()]) if fit.max() > max(fit[steps], 0) + _CONVINCING else 0.0


def _steps(times: Float[np.ndarray, " E"], span: float) -> tuple[np.ndarray, np.ndarray]:
    """Returns the times at which a name's evidence changes, and its values around them."""
    edges = times[:, None] + np.append(-_REACHES, _REACHES)
    rises = np.tile(np.append(1 / _REACHES, -1 / _REACHES), len(times)) / (2 * len(_REACHES))
    order = np.argsort(edges, axis=None)
    rates = np.append(0, np.cumsum(rises[order]))
    mean_rate = (len(times) + 3) / span  # So that one event of a substitute proves little.
    return edges.ravel()[order], np.log(1 - _CURRENT + _CURRENT * rates.round(9) / mean_rate)
