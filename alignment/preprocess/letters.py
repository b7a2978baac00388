"""A corpus as one string of letters, in which any run of them can be counted and found."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Int, Integer, UInt64

from alignment.preprocess.scenes import Scene
from alignment.preprocess.text import has_punctuation

_LONGEST = 16  # Letters.
_BREAK = "\n"  # Stands for punctuation and for the edge of an utterance. No string crosses it.
_BASE = 0x9E3779B97F4A7C15  # Of the polynomial by which a string is hashed, modulo 2 ** 64.


class Repeats(NamedTuple):
    """Strings of one length. String k begins at each of `starts[bounds[k] : bounds[k + 1]]`."""

    length: int
    starts: Int[np.ndarray, " occurrences"]
    bounds: Int[np.ndarray, " strings+1"]


class Letters:
    """The folded words of some scenes, with a space wherever the text parts two of them.

    Attributes:
        forms: The words.
        text: That string.
        words: For each letter, the number of its word. A space belongs to the word after it.
    """

    def __init__(self, scenes: Sequence[Scene]) -> None:
        pieces = [piece for scene in scenes for piece in _pieces(scene)]
        self.forms = [word.form for scene in scenes for word in scene.words]
        self.text = "".join(pieces) + f" {_BREAK}"
        self.words = np.repeat(np.arange(len(pieces) + 1), [*map(len, pieces), 2])
        self._codes = _codes(self.text)

    def cover(self, string: str, starts: Int[np.ndarray, " N"]) -> Int[np.ndarray, "M K"]:
        """Returns the words that `string` touches from each start. Short rows repeat their last."""
        firsts, kept = np.unique(self.words[starts], return_index=True)
        lasts = self.words[starts[kept] + len(string.rstrip()) - 1]
        steps = np.arange((lasts - firsts).max(initial=0) + 1)
        return np.minimum(firsts[:, None] + steps, lasts[:, None])

    def repeats(self, fewest: int) -> Iterator[Repeats]:
        """Yields the strings that occur `fewest` times or more, each as full as its words allow.

        That leaves out a string that always has the same next letter, or the same one before it,
        unless that letter is of another word.
        """
        starts = np.flatnonzero(self._codes != ord(_BREAK))
        keys, is_space = self._codes[starts], self._codes == ord(" ")
        counts, in_word = count_equal(keys), np.diff(self.words, append=-1) == 0
        joins_next = ~is_space & (in_word | np.roll(is_space, -1))
        for length in range(1, _LONGEST + 1):
            starts, keys, counts = (each[counts >= fewest] for each in (starts, keys, counts))
            following = self._codes[starts + length]
            longer_keys = keys * np.uint64(_BASE) + following
            longer = count_equal(longer_keys) * (following != ord(_BREAK)) * (length < _LONGEST)
            by_start = np.zeros(len(self._codes), int)
            by_start[starts] = longer * in_word[starts]
            is_full = counts > np.maximum(
                longer * joins_next[starts + length - 1], by_start[starts - 1]
            )
            kept = np.flatnonzero(is_full & (keys != ord(" ")))
            kept = kept[np.argsort(keys[kept], kind="stable")]
            _, firsts = np.unique(keys[kept], return_index=True)
            yield Repeats(length, starts[kept], np.append(firsts, len(kept)))
            keys, counts = longer_keys, longer

    def find(self, strings: Sequence[str]) -> list[Int[np.ndarray, " N"]]:
        """Returns where each of `strings` begins, in one pass over the text for each length."""
        found, keys = dict[str, np.ndarray](), np.zeros_like(self._codes)
        for length in range(1, max(map(len, strings), default=0) + 1):
            keys = keys[: len(self._codes) - length + 1] * np.uint64(_BASE)
            keys += self._codes[length - 1 : len(keys) + length - 1]
            wanted = {_hash(string): string for string in strings if len(string) == length}
            starts = np.flatnonzero(np.isin(keys, np.array([*wanted], np.uint64)))
            hits = keys[starts]
            found |= {string: starts[hits == key] for key, string in wanted.items()}
        return [found[string] for string in strings]


def _pieces(scene: Scene) -> Iterator[str]:
    """Yields each word with what stands before it."""
    yield from (f" {_BREAK} {word.form}" for word in scene.words[:1])
    for left, word in itertools.pairwise(scene.words):
        is_break = has_punctuation(scene.utterance.text, left, word)
        yield (f" {_BREAK} " if is_break else " " * (left.end < word.start)) + word.form


def _codes(text: str) -> UInt64[np.ndarray, " N"]:
    return np.frombuffer(text.encode("utf-32-le"), np.uint32).astype(np.uint64)


def _hash(string: str) -> int:
    return sum(ord(c) * _BASE**power for power, c in enumerate(reversed(string))) % 2**64


def count_equal(keys: Integer[np.ndarray, " N"]) -> Int[np.ndarray, " N"]:
    """Returns how many of `keys` equal each."""
    _, places, counts = np.unique(keys, return_inverse=True, return_counts=True)
    return counts[places]
