"""The dynamic programs in NumPy: in float32, mostly in place, and in blocks that fit a cache."""

import functools
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from experiments.launch.cores import count_cores
from experiments.tools.bench.measuring import Answer, Entry
from experiments.tools.bench.objective import smoothed


def value_iteration(inputs: tuple[np.ndarray, np.ndarray, float], threads: bool = False) -> Entry:
    """Backs up the maps, which lie along the last axis, until no value changes."""
    *maps, discount = inputs

    def solve(reward: np.ndarray, terminal: np.ndarray) -> Answer:
        reward = reward.transpose(1, 2, 0).copy()
        future = np.float32(discount) * ~terminal.transpose(1, 2, 0).copy()
        values, best, pairs = (np.zeros_like(reward) for _ in range(3))
        while True:
            for _ in range(4):
                np.maximum(values[:-2], values[2:], out=best[1:-1])
                np.maximum(values[:, :-2], values[:, 2:], out=pairs[:, 1:-1])
                for edge, inner in ((0, 1), (-1, -2)):
                    np.maximum(values[edge], values[inner], out=best[edge])
                    np.maximum(values[:, edge], values[:, inner], out=pairs[:, edge])
                np.maximum(best, pairs, out=best)
                best *= future
                best += reward
                values, best = best, values
            if np.array_equal(values, best):
                return {"values": values.transpose(2, 0, 1)}

    return _in_blocks(solve, maps, 800, threads)


def trellis(inputs: tuple[np.ndarray, float], threads: bool = False) -> Entry:
    """Needs only the best event at each word, since it is told that a switch never pays."""
    nodes, switch = inputs

    def decode(nodes: np.ndarray) -> Answer:
        scores, each = nodes.transpose(1, 2, 0).copy(), np.arange(len(nodes))
        switching = np.empty_like(scores[:, 0])
        for word in reversed(range(1, len(scores))):
            switching[word] = scores[word].max(axis=0) + switch
            scores[word - 1] += np.maximum(scores[word], switching[word])
        events = np.empty(switching.shape, int)
        events[0] = scores[0].argmax(axis=0)
        for word in range(1, len(scores)):
            events[word] = events[word - 1]
            moved = np.flatnonzero(scores[word, events[word], each] < switching[word])
            events[word, moved] = scores[word, :, moved].argmax(axis=1)
        return {"events": events.T, "score": scores[0].max(axis=0)}

    return _in_blocks(decode, [nodes], 512, threads)


def forward_backward(inputs: tuple[np.ndarray, ...], threads: bool = False) -> Entry:
    """Our recurrence. With threads, each takes some of the lines."""
    *words, order = inputs
    reverse, lines = order.T.copy(), words[0].shape[1]

    def smooth(*by_line: np.ndarray) -> Answer:
        emit, stay, leave, arrive = (each.swapaxes(0, 1) for each in by_line)
        before, offered, after, onward = np.empty((4, *emit.shape), np.float32)
        totals, weights = np.empty_like(stay), np.full_like(emit[0], 1 / len(order))
        for t in range(len(emit)):
            before[t] = weights
            np.matmul(weights * leave[t], order, out=offered[t])
            weights = emit[t] * (stay[t] * weights + arrive[t] * offered[t])
            weights /= weights.sum(axis=1, keepdims=True, out=totals[t])
        weights, arriving = np.ones_like(weights), np.multiply(emit, arrive, order="C")
        for t in reversed(range(len(emit))):
            arriving[t] *= np.divide(weights, totals[t], out=after[t])
            np.matmul(arriving[t], reverse, out=onward[t])
            weights = stay[t] * emit[t] * after[t] + leave[t] * onward[t]
        ahead = emit * after
        stays = np.einsum("tbs,tbs->tb", before, ahead)[..., None]
        gradient = (
            (stay * before + arrive * offered) * after,
            stays,
            before * onward,
            offered * ahead,
        )
        pairs = (before * leave).reshape(-1, len(order)).T @ arriving.reshape(-1, len(order))
        found = (
            np.log(totals).sum(axis=(0, 2)),
            *(x.swapaxes(0, 1) for x in gradient),
            pairs[None],
        )
        return {str(place): each for place, each in enumerate(found)}

    def answer(found: list[Answer]) -> Answer:
        total, *by_word, pairs = entry.answer(found).values()
        return smoothed(words[0], total, *(x.swapaxes(0, 1) for x in by_word), pairs.sum(axis=0))

    size = -(-lines // count_cores()) if threads else lines
    entry = _in_blocks(smooth, [each.swapaxes(0, 1) for each in words], size, threads)
    return entry._replace(answer=answer)


threaded_value_iteration, threaded_trellis, threaded_forward_backward = (
    functools.partial(each, threads=True) for each in (value_iteration, trellis, forward_backward)
)


def _in_blocks(
    solve: Callable[..., Answer], arrays: list[np.ndarray], size: int, threads: bool
) -> Entry:
    """Joining the blocks' answers is not timed."""
    blocks = [[each[at : at + size] for at in range(0, len(each), size)] for each in arrays]
    apply: Any = ThreadPoolExecutor(count_cores()).map if threads else map
    blas = ThreadpoolController()

    def run() -> list[Answer]:
        with blas.limit(limits=1):  # The products are too small to share.
            return list(apply(solve, *blocks))

    return Entry(run, lambda found: {k: np.concatenate([f[k] for f in found]) for k in found[0]})
