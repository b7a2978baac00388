"""all-MiniLM-L6-v2 (Apache 2.0) as an exported agent carries it."""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
from safetensors.numpy import load_file
from tokenizers import Tokenizer

_HERE = Path(__file__).parent


def encode_words(sentences: Sequence[Sequence[str]]) -> list[np.ndarray]:
    """Returns for each sentence a row for each word."""
    return [np.stack([*map(_vector, words)]) for words in sentences]


@functools.cache
def _vector(word: str) -> np.ndarray:
    tokenizer, weights, encode, width = _load()
    *pieces, separator = filter(None, tokenizer.encode(word).ids)
    ids = np.array([*pieces[: width - 1], separator], np.int32)
    return np.asarray(encode(weights, np.pad(ids, (0, width - len(ids)))))


@functools.cache
def _load() -> tuple[Any, Any, Any, int]:
    program = jax.export.deserialize(bytearray((_HERE / "encoder.jaxexport").read_bytes()))
    weights = jax.device_put(load_file(_HERE / "encoder.safetensors"))
    tokenizer = Tokenizer.from_file(str(_HERE / "encoder.json")).compile()
    return tokenizer, weights, jax.jit(program.call), program.in_avals[-1].shape[0]
