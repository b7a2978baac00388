"""The likelihood of a name, given when its bearer is in events. It sets the commentary's clock."""

import collections
from collections.abc import Iterable, Sequence

import numpy as np
import scipy
from jaxtyping import Float, Int

from alignment.corpus.records import Event

_STEP = 0.5  # Seconds between the offsets that are tried.
_REACHES = np.array([1.0, 2.0, 3.0, 4.5])  # An event counts for more, the more of these it is in.
_CURRENT = 0.5  # The share of mentions that are taken to be about what is going on.
_CONVINCING = 10.0  # The log likelihood ratio by which an offset must beat none.
_COMMONEST, _FEWEST = 100, 3  # The words and the values that are tried, and their fewest uses.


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


def offset_by_words(
    forms: Sequence[str], times: Float[np.ndarray, " W"], events: Sequence[Event], limit: float
) -> float:
    """Returns the offset at which words best predict values, if that is clear, or else 0.

    Each common word is taken to name whichever value suits it best, if that pays for the choice.
    """
    logged, said = collections.defaultdict(list), collections.defaultdict(list)
    for event in events:
        for value in sorted({value for values in event.attributes.values() for value in values}):
            logged[value].append(event.end)
    for form, time in zip(forms, times, strict=True):
        said[form].append(time)
    values, words = (
        [np.array(x) for x in sorted(side.values(), key=len)[-_COMMONEST:] if len(x) >= _FEWEST]
        for side in (logged, said)
    )
    if not (values and words):
        return 0.0
    span = np.ptp([event.end for event in events]) + 2 * _REACHES.max()
    steps, offsets = [_steps(ends, span) for ends in values], np.arange(-int(limit), int(limit) + 1)
    fit, cost = np.zeros(len(offsets)), 1 + np.log(len(values))
    for uses in words:
        moved = np.unique(uses.round())[:, None] - offsets
        evidence = (ratios[np.searchsorted(edges, moved)].sum(axis=0) for edges, ratios in steps)
        fit += (np.max([*evidence], axis=0) - cost).clip(0)
    fit = scipy.ndimage.gaussian_filter1d(fit, sigma=1)
    by_chance = max(fit[int(limit)], 2 * np.median(fit))
    return float(offsets[fit.argmax()]) if fit.max() > by_chance + _CONVINCING else 0.0


def _steps(times: Float[np.ndarray, " E"], span: float) -> tuple[np.ndarray, np.ndarray]:
    """Returns the times at which a name's evidence changes, and its values around them."""
    edges = times[:, None] + np.append(-_REACHES, _REACHES)
    rises = np.tile(np.append(1 / _REACHES, -1 / _REACHES), len(times)) / (2 * len(_REACHES))
    order = np.argsort(edges, axis=None)
    rates = np.append(0, np.cumsum(rises[order]))
    mean_rate = (len(times) + 3) / span  # So that one event of a substitute proves little.
    return edges.ravel()[order], np.log(1 - _CURRENT + _CURRENT * rates.round(9) / mean_rate)
