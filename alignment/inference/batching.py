"""Pads ragged arrays into a few fixed shapes, so that jitted functions compile a few times only."""

import collections
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

AnyArray = jax.Array | np.ndarray  # For what the host builds and a jitted function reads.

_LEAST = 8
_SHORTEST, _WORDS_PER_BATCH = 16, 2048


def round_up(size: int, least: int = _LEAST) -> int:
    """Returns the first of `least`, twice that, and so on, that is at least `size`."""
    return least << max(0, -(-size // least) - 1).bit_length()


def buckets(lengths: Sequence[int]) -> Iterator[tuple[list[int], int, int]]:
    """Yields batches of indices with like lengths, and the rows and the length to pad each to."""
    groups = collections.defaultdict(list)
    for index, length in enumerate(lengths):
        groups[round_up(length, _SHORTEST)].append(index)
    for length, members in sorted(groups.items()):
        rows = max(1, _WORDS_PER_BATCH // length)
        for first in range(0, len(members), rows):
            yield members[first : first + rows], rows, length


def pad_to(array: np.ndarray, length: int) -> np.ndarray:
    """Returns `array` with zeros after it, to a first axis of `length`."""
    return np.pad(array, [(0, length - len(array))] + [(0, 0)] * (array.ndim - 1))


def pad_stack(arrays: Sequence[Any], shape: Sequence[int], dtype: Any = np.float32) -> np.ndarray:
    """Returns `arrays` along the first axis of an array of `shape`, which is otherwise zero."""
    padded = np.zeros(shape, dtype)
    for index, array in enumerate(arrays):
        padded[index, ...][tuple(map(slice, np.shape(array)))] = array
    return padded


@jax.jit
def add_counts(first: Any, second: Any) -> Any:
    """Returns the sum of two batches' pytrees of counts."""
    return jax.tree.map(jnp.add, first, second)
