"""Looks up word vectors, for a text encoder that could not be exported itself."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

_HERE = Path(__file__).parent
_WORDS = json.loads((_HERE / "vocabulary.json").read_bytes())["words"]
_VECTORS = dict(zip(_WORDS, load_file(_HERE / "encoder.safetensors")["vectors"], strict=True))


def encode_words(sentences: Sequence[Sequence[str]]) -> list[np.ndarray]:
    """Returns for each sentence a row for each word."""
    if missing := sorted({word for words in sentences for word in words} - _VECTORS.keys()):
        raise ValueError(
            f"this predictor has vectors for the words of training only, and none for "
            f"{', '.join(map(repr, missing))}. Reword it, or use `groundlab predict` on the run."
        )
    return [np.stack([_VECTORS[word] for word in words]) for words in sentences]
