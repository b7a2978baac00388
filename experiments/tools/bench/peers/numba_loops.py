"""The dynamic programs as loops that Numba vectorizes, and spreads over the cores."""

from typing import Any

import numba
import numpy as np
import scipy.linalg  # noqa: F401  Numba calls its BLAS, which must be loaded to be limited.
from threadpoolctl import ThreadpoolController

from experiments.launch.cores import count_cores
from experiments.tools.bench.measuring import Entry
from experiments.tools.bench.objective import smoothed

_LANES = 32  # Maps that are backed up side by side. They fit the first cache.

_compiled: Any = numba.njit(parallel=True, fastmath=True, error_model="numpy")


def value_iteration(inputs: tuple[np.ndarray, np.ndarray, float]) -> Entry:
    """Each block of maps stops once none of its values changes."""
    reward, terminal, discount = inputs
    return Entry(
        lambda: _value_iteration(reward, terminal, np.float32(discount)),
        lambda values: {"values": values},
    )


def trellis(inputs: tuple[np.ndarray, float]) -> Entry:
    """Needs only the best event at each word, since it is told that a switch never pays."""
    return Entry(
        lambda: _viterbi(inputs[0], np.float32(inputs[1])),
        lambda found: dict(zip(("events", "score"), found, strict=True)),
    )


def forward_backward(inputs: tuple[np.ndarray, ...]) -> Entry:
    """Our recurrence, on a block of lines for each core. BLAS does the products."""
    blas = ThreadpoolController()

    def run() -> tuple[np.ndarray, ...]:
        with blas.limit(limits=1, user_api="blas"):
            return _smooth(*inputs, min(count_cores(), inputs[0].shape[1]))

    return Entry(run, lambda found: smoothed(inputs[0], *found))


@_compiled
def _value_iteration(rewards: np.ndarray, terminal: np.ndarray, discount: float) -> np.ndarray:
    count, height, width = rewards.shape
    cells, row = height * width, (width + 2) * _LANES
    rewards, terminal = rewards.reshape(count, cells), terminal.reshape(count, cells)
    places = np.array([(1 + c // width) * row + (1 + c % width) * _LANES for c in range(cells)])
    solved = np.empty_like(rewards)
    for block in numba.prange(-(-count // _LANES)):
        maps = range(block * _LANES, min((block + 1) * _LANES, count))
        planes = np.zeros((4, (height + 2) * row), np.float32)
        reward, future, values, new = planes[0], planes[1], planes[2], planes[3]  # Stay contiguous.
        for n in maps:
            for cell, at in enumerate(places):
                reward[at + n % _LANES] = rewards[n, cell]
                future[at + n % _LANES] = 0 if terminal[n, cell] else discount
        while _back_up(reward, future, values, new, row):
            values, new = new, values
        for n in maps:
            for cell, at in enumerate(places):
                solved[n, cell] = values[at + n % _LANES]
    return solved.reshape(count, height, width)


@numba.njit(fastmath=True)
def _back_up(
    reward: np.ndarray, future: np.ndarray, values: np.ndarray, new: np.ndarray, row: int
) -> bool:
    """The maps have a border that repeats their edge, so one long loop serves every cell."""
    up, down, left, right = (
        values,
        values[2 * row :],
        values[row - _LANES :],
        values[row + _LANES :],
    )
    reward, future, old, inner = reward[row:], future[row:], values[row:], new[row:-row]
    for i in range(len(inner)):
        inner[i] = reward[i] + future[i] * max(max(up[i], down[i]), max(left[i], right[i]))
    for start in range(0, len(inner), row):
        line, end = inner[start:], inner[start + row - 2 * _LANES :]
        for k in range(_LANES):
            line[k], end[_LANES + k] = line[_LANES + k], end[k]
    last, changed = new[-2 * row :], False
    for i in range(row):
        new[i] = inner[i]
    for i in range(row):
        last[row + i] = last[i]
    for i in range(len(inner)):
        changed |= inner[i] != old[i]
    return changed


@_compiled
def _viterbi(nodes: np.ndarray, switch: float) -> tuple[np.ndarray, np.ndarray]:
    count, words, events = nodes.shape
    paths, totals = np.empty((count, words), np.int32), np.empty(count, np.float32)
    for block in numba.prange(-(-count // 64)):
        scores, best = np.zeros((words + 1, events), np.float32), np.zeros(words + 1, np.float32)
        for n in range(64 * block, min(64 * block + 64, count)):
            for word in range(words - 1, -1, -1):
                switching, highest = best[word + 1] + switch, np.float32(-1e30)
                for e in range(events):
                    score = nodes[n, word, e] + max(scores[word + 1, e], switching)
                    scores[word, e], highest = score, max(highest, score)
                best[word] = highest
            event = 0
            for word in range(words):
                if word == 0 or scores[word, event] < best[word] + switch:
                    event = 0
                    while scores[word, event] != best[word]:
                        event += 1
                paths[n, word] = event
            totals[n] = best[0]
    return paths, totals


@_compiled
def _smooth(
    emit: np.ndarray,
    stay: np.ndarray,
    leave: np.ndarray,
    arrive: np.ndarray,
    order: np.ndarray,
    blocks: int,
) -> tuple[np.ndarray, ...]:
    (words, lines, states), reverse = emit.shape, order.T.copy()
    d_emit, d_leave, d_arrive = np.empty_like(emit), np.empty_like(emit), np.empty_like(emit)
    totals, d_stay = np.empty((lines, words), np.float32), np.empty_like(stay)
    pairs = np.empty((blocks, states, states), np.float32)
    for block in numba.prange(blocks):
        first, last = block * lines // blocks, (block + 1) * lines // blocks
        leaving = np.empty((words, last - first, states), np.float32)
        arriving, onward = np.empty_like(leaving), np.empty_like(leaving[0])
        weights = np.full(onward.shape, 1 / states, np.float32)
        for t in range(words):
            for b in range(first, last):
                own = weights[b - first]
                for s in range(states):
                    d_leave[t, b, s], leaving[t, b - first, s] = own[s], own[s] * leave[t, b, s]
            np.dot(leaving[t], order, d_arrive[t, first:last])
            for b in range(first, last):
                own, stays, total = weights[b - first], stay[t, b, 0], np.float32(0)
                for s in range(states):
                    d_emit[t, b, s] = stays * own[s] + arrive[t, b, s] * d_arrive[t, b, s]
                for s in range(states):
                    own[s] = emit[t, b, s] * d_emit[t, b, s]
                    total += own[s]
                totals[b, t] = total
                for s in range(states):
                    own[s] /= total
        weights[:] = 1
        for t in range(words - 1, -1, -1):
            for b in range(first, last):
                own, scale, total = weights[b - first], np.float32(1) / totals[b, t], np.float32(0)
                for s in range(states):
                    d_emit[t, b, s] *= own[s] * scale
                    own[s] *= emit[t, b, s] * scale
                for s in range(states):
                    d_arrive[t, b, s] *= own[s]
                    arriving[t, b - first, s] = own[s] * arrive[t, b, s]
                    total += own[s] * d_leave[t, b, s]
                d_stay[t, b, 0] = total
            np.dot(arriving[t], reverse, onward)
            for b in range(first, last):
                own, stays = weights[b - first], stay[t, b, 0]
                for s in range(states):
                    own[s] = stays * own[s] + leave[t, b, s] * onward[b - first, s]
                    d_leave[t, b, s] *= onward[b - first, s]
        np.dot(leaving.reshape(-1, states).T, arriving.reshape(-1, states), pairs[block])
    return np.log(totals).sum(axis=1), d_emit, d_stay, d_leave, d_arrive, pairs.sum(axis=0)
