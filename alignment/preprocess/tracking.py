"""Follows the commentary's clock through a period, and finds times for minute stamps."""

from collections.abc import Sequence

import numpy as np
import scipy
from jaxtyping import Float, Int

from alignment.corpus.records import Utterance
from alignment.preprocess.offsets import Activity

_SLIDE, _JUMP = 3.0, 20.0  # The cost in nats of each second that a clock moves, and the most.
_STEADY = 4  # Seconds. A commentator's lag wanders this far, and to follow that costs accuracy.
_SPEECH = 15.0  # Characters a second.
_DENSE = 4  # The fewest lines to a stamp from which their order tells their times.
_SLACK = 10  # Seconds by which a line may fall outside its minute.

Mentions = Sequence[tuple[Int[np.ndarray, " M"], Float[np.ndarray, " M"]]]
"""For each utterance, the names that it says, and how far through its text, from 0 to 1."""


def follow_clock(
    said: Sequence[Utterance], mentions: Mentions, activity: Activity, usual: float, limit: float
) -> Float[np.ndarray, " U"]:
    """Returns each utterance's offset: the `usual` one, but for drifts and jumps.

    It is the Viterbi path whose names best fit their bearers' events, less the cost of its moves.
    """
    order, shifts = (
        np.argsort([u.start for u in said], kind="stable"),
        np.arange(-int(limit), int(limit) + 1),
    )
    fits = np.zeros((len(said), len(shifts)))
    for fit, index in zip(fits, order, strict=True):
        u, (names, places) = said[index], mentions[index]
        for name, time in zip(names, u.start + (u.end - u.start) * places, strict=True):
            fit += activity.evidence(name, time - usual - shifts)

    costs = np.minimum(_SLIDE * np.abs(shifts - shifts[:, None]), _JUMP)
    named, best, sources = np.flatnonzero(fits.any(axis=1)), -costs[len(shifts) // 2], []
    for index in named:
        options = best - costs
        sources.append(options.argmax(axis=1))
        best = options.max(axis=1) + fits[index]
    path = [best.argmax()]
    for source in sources[:0:-1]:
        path.append(source[path[-1]])
    if np.abs(shifts[path]).max() <= _STEADY:
        return np.full(len(said), usual)
    lasting = shifts[
        np.array(path[::-1])[np.searchsorted(named, range(len(said))).clip(max=len(path) - 1)]
    ]
    return usual + lasting[np.argsort(order)]


def time_stamps(
    said: Sequence[Utterance], mentions: Mentions, activity: Activity
) -> list[tuple[float, float]] | None:
    """Returns the likeliest start and end of each stamped line, or `None` if they are too few.

    Lines are said in turn, at an even pace and with pauses. Feeds differ in which minute a stamp
    means, so each is tried. The lines must be in order, forward or back.
    """
    if len(said) < _DENSE * len({u.start for u in said}):
        return None
    step = 1 if said[0].start <= said[-1].start else -1
    order = sorted(range(len(said))[::step], key=lambda index: said[index].start)
    lengths = np.array([len(said[index].text) + 1 for index in order])
    pace = 60 * len({u.start for u in said}) / lengths.sum()  # Seconds a character, with pauses.
    durations = lengths * min(1 / _SPEECH, 0.9 * pace)
    pause = pace * lengths.mean() - durations.mean()

    seconds = np.arange(-_SLACK, 120 + _SLACK)
    fits = np.zeros((len(said), len(seconds)))
    for fit, index, duration in zip(fits, order, durations, strict=True):
        for name, place in zip(*mentions[index], strict=True):
            fit += activity.evidence(name, said[index].start + seconds + duration * place)
    stamps = np.array([said[index].start for index in order])

    def smooth(begins: int) -> tuple[float, Float[np.ndarray, "U S"]]:
        outside = np.maximum(begins - seconds, seconds - begins - 60).clip(0)
        nodes = np.exp(fits - fits.max(axis=1, keepdims=True) - (outside / _SLACK * 2) ** 2 / 2)

        def transition(at: int) -> Float[np.ndarray, "S S"]:
            gap = stamps[at + 1] - stamps[at] + seconds - seconds[:, None] - durations[at]
            overlap = np.exp(np.minimum(gap, 0) / (0.3 + 0.2 * durations[at]))
            return overlap * (np.exp(-np.maximum(gap, 0) / pause) + 0.01) + 1e-9

        forward, total = [nodes[0]], 0.0
        for at in range(len(said) - 1):
            forward.append(forward[-1] @ transition(at) * nodes[at + 1])
            total += np.log(scale := forward[-1].sum())
            forward[-1] /= scale
        backward = np.ones(len(seconds))
        for at in reversed(range(len(said) - 1)):
            backward = transition(at) @ (backward * nodes[at + 1])
            backward /= backward.sum()
            forward[at] = forward[at] * backward
        return total, np.array(forward)

    _, posterior = max(map(smooth, (0, 30, 60)), key=lambda each: each[0])
    starts = stamps + seconds[scipy.ndimage.gaussian_filter1d(posterior, 1.5).argmax(axis=1)]
    spans = dict(
        zip(order, zip(starts.tolist(), (starts + durations).tolist(), strict=True), strict=True)
    )
    return [spans[index] for index in range(len(said))]
