"""Pads and cuts batches to a few shapes, so that one compiled program serves many files."""

import operator
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from spatial.data.encoding import Observation

TEXT_WIDTH = 16

_TOGETHER = 4


def pad_words(seen: Any, least: int = TEXT_WIDTH) -> Any:
    """Pads a batch's words to `least`, or to a power of two above that."""
    return _widen(seen, _round_up(seen.tokens.shape[1], least))


def exported_fields(seen: Observation, words: int) -> dict[str, Any]:
    """Returns what an exported program for that many words takes: each field but `scene`."""
    fields = _widen(seen, words)._asdict()
    return {name: np.asarray(x) for name, x in fields.items() if x is not None and name != "scene"}


def by_batch(function: Callable[[Any], Any], inputs: Any, most: int) -> Any:
    """Returns `function(inputs)`, from batches whose size is `most` or a power of two below it."""
    inputs = jax.device_get(inputs)  # Indexing on a device would compile a program for each array.
    count = len(jax.tree.leaves(inputs)[0])
    size = min(_round_up(count, least=1), max(most, 1))
    batches = np.resize(np.arange(count), (-(-count // size), size))
    results = [function(jax.tree.map(operator.itemgetter(rows), inputs)) for rows in batches]
    return jax.tree.map(lambda *parts: np.concatenate(parts)[:count], *results)


def by_length(function: Callable[[Any], Any], seen: Any, most: int, least: int = TEXT_WIDTH) -> Any:
    """Does `by_batch` for observations, with each padded to `least` words or a power of two.

    Long instructions go apart from the rest, so that they slow no others. All of up to four times
    `least` go together, since their padding costs less than compiling another program would.
    """
    seen = jax.device_get(seen)
    lengths = np.count_nonzero(seen.tokens, axis=1)
    widths = np.array([_round_up(int(length), _TOGETHER * least) for length in lengths])
    groups = [np.flatnonzero(widths == width) for width in np.unique(widths)]

    def apply(rows: np.ndarray) -> Any:
        longest = max(lengths[rows].max(), 1)
        own = jax.tree.map(operator.itemgetter(rows), seen.map_words(lambda x: x[:, :longest]))
        return by_batch(function, pad_words(own, least), most)

    order = np.argsort(np.concatenate(groups))
    return jax.tree.map(lambda *parts: np.concatenate(parts)[order], *map(apply, groups))


def _widen(seen: Any, words: int) -> Any:
    spare = [(0, 0), (0, words - seen.tokens.shape[1]), (0, 0)]
    return seen.map_words(lambda x: np.pad(x, spare[: x.ndim]))


def _round_up(size: int, least: int) -> int:
    return max(least, 1 << (size - 1).bit_length())
