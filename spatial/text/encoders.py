"""Fixed vectors for words, which a model reads beside the embeddings that it learns."""

import abc
import dataclasses
from collections.abc import Sequence
from typing import Protocol

import numpy as np
from jaxtyping import Float


class TextEncoder(Protocol):
    """Gives each word a vector, such as a pretrained model's. It runs on the host, untrained.

    It may also have `export()`, which returns files by name for an exported agent. Among them is
    an `encoder.py` with a function `encode_words`. If that needs more than JAX and safetensors,
    a `requirements.txt` among them lists the rest.
    """

    @abc.abstractmethod
    def encode_words(self, sentences: Sequence[Sequence[str]]) -> list[Float[np.ndarray, "T D"]]:
        """Returns for each sentence a row for each word. D is the same for all."""


@dataclasses.dataclass(frozen=True)
class Learned(TextEncoder):
    """Adds nothing, so all that a model knows of words comes from its training tasks."""

    def encode_words(self, sentences: Sequence[Sequence[str]]) -> list[Float[np.ndarray, "T 0"]]:
        return [np.zeros((len(words), 0), np.float32) for words in sentences]
