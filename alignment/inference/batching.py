"""Pads ragged arrays into a few fixed shapes, so that jitted functions compile a few times only."""

import collections
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import numpy as np

AnyArray = jax.Array | np.ndarray  # For what the host builds and a jitted function reads.

_LEAST = 8
_WORDS_PER_BATCH = 2048


def round_up(size: int, least: int = _LEAST) -> int:
    """Returns the first of `least`, twice that, and so on, that is at least `size`."""
    return least << max(0, -(-size // least) - 1).bit_length()


def buckets(lengths: Sequence[int]) -> Iterator[tuple[list[int], int, int]]:
    """Yields batches of indices with like lengths, and the rows and the length to pad each to."""
    groups = collections.defaultdict(list)
    for index, length in enumerate(lengths):
        groups[round_up(length)].append(index)
    for length, members in sorted(groups.items()):
        rows = max(1, _WORDS_PER_BATCH // length)
        for first in range(0, len(members), rows):
            yield members[first : first + rows], rows, length


def pad_stack(arrays: Sequence[Any], shape: Sequence[int], dtype: Any = np.float32) -> np.ndarray:
    """Returns `arrays` along the first axis of an array of `shape`, which is otherwise zero."""
    padded = np.zeros(shape, dtype)
    for index, array in enumerate(arrays):
        padded[index, ...][tuple(map(slice, np.shape(array)))] = array
    return padded


def in_batches(function: Callable[[Any], Any], inputs: Any, size: int) -> Any:
    """Returns `function(inputs)`, a batch at a time. The last starts early, to compile as one."""
    count = len(jax.tree.leaves(inputs)[0])
    firsts, size = np.arange(0, count, size), min(size, count)

    def of_batch(first: jax.Array) -> Any:
        return function(
            jax.tree.map(lambda x: jax.lax.dynamic_slice_in_dim(x, first, size), inputs)
        )

    rows = np.arange(count)
    rows[firsts.max(initial=0) :] += len(firsts) * size - count
    results = jax.lax.map(of_batch, np.minimum(firsts, count - size))
    return jax.tree.map(lambda x: jax.lax.collapse(x, 0, 2)[rows], results)
