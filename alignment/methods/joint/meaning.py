"""A prior affinity between words and attribute values, from a pretrained text encoder (Eq. 14)."""

from collections.abc import Callable, Sequence

import numpy as np
from jaxtyping import Float

from alignment.methods.joint.symbols import FIRST_WORD, Symbols
from alignment.preprocess.text import STOP_WORDS
from alignment.preprocess.vocabulary import Vocabulary

Embed = Callable[[Sequence[str]], Float[np.ndarray, "N D"]]
"""Gives a vector for each word or short phrase."""

_UNRELATED, _GAIN = 0.35, 8.0  # The cosine up to which there is no affinity, and its slope beyond.


def word_affinity(
    embed: Embed, vocabulary: Vocabulary, symbols: Symbols
) -> Float[np.ndarray, "values V"]:
    """Returns the log weight that each value's words start with. A flag goes by its attribute."""
    words = [vocabulary.words[index - 1] for index in symbols.words[FIRST_WORD:]]
    values = [
        (name if value == "true" else value).replace("_", " ") for name, value in vocabulary.values
    ]
    vectors = np.asarray(embed([*values, *words]), np.float32)
    vectors = vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-9)
    cosines = vectors[: len(values)] @ vectors[len(values) :].T
    affinity = _GAIN * (cosines - _UNRELATED).clip(0) * [word not in STOP_WORDS for word in words]
    return np.pad(affinity, [(1, 0), (FIRST_WORD, 0)]).astype(np.float32)
