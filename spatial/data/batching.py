"""Pads and cuts batches to a few shapes, so that one compiled program serves many files."""

import operator
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from spatial.data.encoding import Observation

TEXT_WIDTH = 16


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


def _widen(seen: Any, words: int) -> Any:
    spare = [(0, 0), (0, words - seen.tokens.shape[1]), (0, 0)]
    return seen.map_words(lambda x: np.pad(x, spare[: x.ndim]))


def _round_up(size: int, least: int) -> int:
    return max(least, 1 << (size - 1).bit_length())
