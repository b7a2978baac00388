"""all-MiniLM-L6-v2 (Apache 2.0) as an exported agent carries it, with no tokenizer library."""

import functools
import json
import re
import unicodedata
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np

_HERE = Path(__file__).parent
_LONGEST = 100  # A longer word is unknown.
# BERT reads an underscore and each Chinese character as a word of its own.
_ALONE = re.compile("([_\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U0002fa1f])")


def encode_words(sentences: Sequence[Sequence[str]]) -> list[np.ndarray]:
    """Returns for each sentence a row for each word."""
    return [np.stack([*map(_vector, words)]) for words in sentences]


def word_pieces(word: str, ids: Mapping[str, int]) -> list[int]:
    """Returns the WordPiece ids of a case-folded word, which has no punctuation but `_`."""
    plain = "".join(
        c for c in unicodedata.normalize("NFD", word) if unicodedata.category(c) not in ("Mn", "Cf")
    )
    parts = _ALONE.sub(r" \1 ", plain.lower()).split()
    return [piece for part in parts for piece in _longest_first(part, ids)]


def _longest_first(word: str, ids: Mapping[str, int]) -> list[int]:
    pieces: list[int] = []
    while word:
        prefix = "##" if pieces else ""
        end = next((n for n in range(len(word), 0, -1) if prefix + word[:n] in ids), 0)
        if not end or len(word) > _LONGEST:
            return [ids["[UNK]"]]
        pieces.append(ids[prefix + word[:end]])
        word = word[end:]
    return pieces


@functools.cache
def _vector(word: str) -> np.ndarray:
    ids, weights, encode, width = _load()
    pieces = [ids["[CLS]"], *word_pieces(word, ids)[: width - 2], ids["[SEP]"]]
    return np.asarray(encode(weights, np.pad(np.array(pieces, np.int32), (0, width - len(pieces)))))


@functools.cache
def _load() -> tuple[dict[str, int], Any, Any, int]:
    from safetensors.numpy import load_file  # noqa: PLC0415

    program = jax.export.deserialize(bytearray((_HERE / "encoder.jaxexport").read_bytes()))
    weights = jax.device_put(load_file(_HERE / "encoder.safetensors"))
    ids = json.loads((_HERE / "encoder.json").read_bytes())
    return ids, weights, jax.jit(program.call), program.in_avals[-1].shape[0]
