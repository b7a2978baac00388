"""Follows the commentary's clock through a period, and finds times for minute stamps."""

import dataclasses
from collections.abc import Sequence

import jax
import numpy as np
import scipy
from jaxtyping import Float, Int

from alignment.corpus.records import VAGUE, Utterance
from alignment.inference.batching import pad_to, round_up
from alignment.inference.trellis import Trellis, best_path, log_partition, marginals
from alignment.preprocess.offsets import Activity

_SLIDE, _JUMP = 3.0, 20.0  # The cost in nats of each second that a clock moves, and the most.
_STEADY = 4  # Seconds. A commentator's lag wanders this far, and to follow that costs accuracy.
_SPEECH = 15.0  # Characters a second.
_DENSE = 4  # The fewest lines to a stamp from which their order tells their times.
_SLACK = 10  # Seconds by which a line may fall outside its minute.
_PADDED = 32  # The fewest steps to a trellis. Doubling from there, periods share few programs.

Mentions = Sequence[tuple[Int[np.ndarray, " M"], Float[np.ndarray, " M"]]]
"""For each utterance, the names that it says, and how far through its text, from 0 to 1."""


def set_clock(
    utterances: Sequence[Utterance], mentions: Mentions, activity: Activity, limit: float
) -> list[tuple[Utterance, float]]:
    """Returns a period's utterances, with times for stamps where it can, and each one's offset."""
    if not limit:
        return [(utterance, 0.0) for utterance in utterances]
    is_stamped = all(u.end - u.start == VAGUE for u in utterances)
    if is_stamped and len(utterances) >= _DENSE * len({u.start for u in utterances}):
        return [(utterance, 0.0) for utterance in time_stamps(utterances, mentions, activity)]
    timed = []
    for u, (names, places) in zip(utterances, mentions, strict=True):
        kept = slice(None if u.end - u.start < VAGUE else 0)
        timed.append((names[kept], u.start + (u.end - u.start) * places[kept]))
    names, times = map(np.concatenate, zip(*timed, strict=True))
    overall = activity.offset(names.tolist(), times, limit)

    shifts = np.arange(-int(limit), int(limit) + 1)
    evidence = np.array([activity.total(n, t[:, None] - overall - shifts) for n, t in timed])
    order = np.argsort([u.start for u in utterances], kind="stable")
    offsets = overall + follow_clock(evidence[order], shifts)[np.argsort(order)]
    return list(zip(utterances, offsets.tolist(), strict=True))


def follow_clock(
    evidence: Float[np.ndarray, "U S"], shifts: Int[np.ndarray, " S"]
) -> Int[np.ndarray, " U"]:
    """Returns each utterance's shift from the period's offset, for a clock that drifts or jumps.

    It is the Viterbi path from a shift of 0 that has the most `evidence`, less the cost of moving.
    """
    if not (named := np.flatnonzero(evidence.any(axis=1))).size:
        return np.zeros(len(evidence), int)
    moves = -np.minimum(_SLIDE * np.abs(shifts - shifts[:, None]), _JUMP)
    nodes = evidence[named]
    nodes[0] += moves[len(shifts) // 2]
    # Read from the end, so that of paths that tie, the one whose later shifts are least wins.
    padded = pad_to(nodes[::-1], round_up(len(named), _PADDED))
    with jax.enable_x64(True):  # Many paths score nearly the same.
        states = np.asarray(best_path(Trellis(padded, moves, length=len(named))).events)
    path = shifts[states[: len(named)][::-1]]
    if np.abs(path).max() <= _STEADY:
        return np.zeros(len(evidence), int)
    next_named = np.searchsorted(named, np.arange(len(evidence))).clip(max=len(named) - 1)
    return path[next_named]


def time_stamps(
    utterances: Sequence[Utterance], mentions: Mentions, activity: Activity
) -> list[Utterance]:
    """Returns stamped lines with their likeliest start and end, by forward-backward.

    Lines are said in turn, at an even pace and with pauses. Feeds differ in which minute a stamp
    means, so each is tried. The lines must be in order, forward or back.
    """
    step = 1 if utterances[0].start <= utterances[-1].start else -1
    order = sorted(range(len(utterances))[::step], key=lambda index: utterances[index].start)
    stamps = np.array([utterances[index].start for index in order])
    lengths = np.array([len(utterances[index].text) + 1 for index in order])
    pace = 60 * len(set(stamps)) / lengths.sum()  # Seconds a character, with pauses.
    durations = lengths * min(1 / _SPEECH, 0.9 * pace)
    pause = pace * lengths.mean() - durations.mean()

    seconds = np.arange(-_SLACK, 120 + _SLACK)  # The states: from a stamp to its line's start.
    evidence, size = [], round_up(len(order), _PADDED)
    edges = np.zeros((size - 1, len(seconds), len(seconds)), np.float32)
    for at, (stamp, duration) in enumerate(zip(stamps, durations, strict=True)):
        names, places = mentions[order[at]]
        evidence.append(activity.total(names, stamp + seconds + duration * places[:, None]))
        if at + 1 < len(order):
            gaps = stamps[at + 1] + seconds - (stamp + seconds[:, None] + duration)
            overlap = np.exp(np.minimum(gaps, 0) / (0.3 + 0.2 * duration))
            edges[at] = np.log(overlap * (np.exp(-np.maximum(gaps, 0) / pause) + 0.01) + 1e-9)

    def trellis(minute_start: int) -> Trellis:
        outside = np.maximum(minute_start - seconds, seconds - minute_start - 60).clip(0)
        nodes = np.array(evidence) - (outside / _SLACK * 2) ** 2 / 2
        return Trellis(pad_to(nodes, size), edges, length=len(order))

    likeliest = max(map(trellis, (0, 30, 60)), key=lambda option: float(log_partition(option)))
    posterior = np.asarray(marginals(likeliest))[: len(order)]
    starts = stamps + seconds[scipy.ndimage.gaussian_filter1d(posterior, 1.5).argmax(axis=1)]
    spans = np.column_stack([starts, starts + durations])[np.argsort(order)].tolist()
    pairs = zip(utterances, spans, strict=True)
    return [dataclasses.replace(u, start=start, end=end) for u, (start, end) in pairs]
