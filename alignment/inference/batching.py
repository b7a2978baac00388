"""Pads ragged arrays into a few fixed shapes, so that jitted functions compile a few times only."""

import collections
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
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
    """Returns `function(inputs)`, a batch at a time. The last is filled up, to compile as one."""
    count = len(jax.tree.leaves(inputs)[0])
    batches = jnp.resize(jnp.arange(count), (-(-count // size), min(size, count)))
    results = jax.lax.map(lambda rows: function(jax.tree.map(lambda x: x[rows], inputs)), batches)
    return jax.tree.map(lambda x: x.reshape(batches.size, *x.shape[2:])[:count], results)
