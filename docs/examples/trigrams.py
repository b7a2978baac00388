"""A text encoder: words that are spelt alike get like vectors, even if training lacks them."""

import dataclasses
import zlib
from collections.abc import Sequence

import numpy as np

import spatial


@dataclasses.dataclass(frozen=True)
class Trigrams(spatial.TextEncoder):
    """Hashes each three letters in a row to one of `buckets`."""

    buckets: int = 32

    def encode_words(self, sentences: Sequence[Sequence[str]]) -> list[np.ndarray]:
        return [np.stack([self._vector(f"<{word}>") for word in words]) for words in sentences]

    def _vector(self, word: str) -> np.ndarray:
        ids = [zlib.crc32(word[i : i + 3].encode()) % self.buckets for i in range(len(word) - 2)]
        return np.bincount(ids, minlength=self.buckets) / np.sqrt(len(ids))
