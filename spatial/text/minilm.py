"""all-MiniLM-L6-v2, a pretrained sentence encoder, in JAX. It needs the `encoder` extra."""

import dataclasses
import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import traverse_util
from jaxtyping import Array, Float, Int

from spatial.errors import InputError, needing_extra
from spatial.platforms import EXPORT_PLATFORMS
from spatial.text.encoders import TextEncoder

REPOSITORY = "sentence-transformers/all-MiniLM-L6-v2"
REVISION = "1110a243fdf4706b3f48f1d95db1a4f5529b4d41"

_HEADS, _PIECES, _BATCH = 12, 8, 64


@dataclasses.dataclass(frozen=True)
class MiniLM(TextEncoder):
    """Encodes each word on its own, so that a corpus costs no more than its vocabulary.

    Attributes:
        anchors: If there are any, a word's vector is its cosine with each of these, which takes
            far less memory than the model's 384 features.
    """

    anchors: tuple[str, ...] = ()

    def encode_words(self, sentences: Sequence[Sequence[str]]) -> list[Float[np.ndarray, "T D"]]:
        words = sorted({word for sentence in sentences for word in sentence})
        vectors, anchors = np.split(embed([*words, *self.anchors]), [len(words)])
        vectors, rows = (
            vectors @ anchors.T if self.anchors else vectors,
            {w: i for i, w in enumerate(words)},
        )
        return [vectors[[rows[word] for word in sentence]] for sentence in sentences]

    def export(self) -> dict[str, bytes]:
        """Returns an `encoder.py` that gives the same vectors without groundlab, and its files."""
        (_, weights, tokenizer_file), anchors = _load(), embed(self.anchors)
        from safetensors.numpy import save  # noqa: PLC0415  `_load` has found it.

        def vector(arrays: dict[str, Array], pieces: Int[Array, "T"]) -> Array:
            (own,) = _encode(traverse_util.unflatten_dict(arrays, sep="."), pieces[None])
            return own @ anchors.T if self.anchors else own

        arrays = jax.device_get(traverse_util.flatten_dict(weights, sep="."))
        lower = jax.export.export(jax.jit(vector), platforms=EXPORT_PLATFORMS)
        return {
            "encoder.py": Path(__file__).with_name("exported_minilm.py").read_bytes(),
            "encoder.json": tokenizer_file.read_bytes(),
            "encoder.jaxexport": bytes(lower(arrays, np.zeros(_PIECES, np.int32)).serialize()),
            "encoder.safetensors": save(arrays),
            "requirements.txt": b"tokenizers>=1\n",
        }


def embed(texts: Sequence[str]) -> Float[np.ndarray, "N 384"]:
    """Returns a unit vector for each word or short phrase, of which six word pieces are read."""
    tokenizer, weights, _ = _load()
    pieces = np.zeros((len(texts) + -len(texts) % _BATCH or _BATCH, _PIECES), np.int32)
    for row, encoded in zip(pieces, map(tokenizer.encode, texts), strict=False):
        *words, separator = filter(None, encoded.ids)
        row[: min(len(words) + 1, _PIECES)] = [*words[: _PIECES - 1], separator]
    batches = pieces.reshape(-1, _BATCH, _PIECES)
    return np.concatenate([_encode(weights, batch) for batch in batches])[: len(texts)]


@functools.cache
def _load() -> tuple[Any, Any, Path]:
    """At a pinned revision, a cached file is found without the network."""
    with needing_extra("encoder"):
        from huggingface_hub import hf_hub_download  # noqa: PLC0415
        from safetensors.numpy import load_file  # noqa: PLC0415
        from tokenizers import Tokenizer  # noqa: PLC0415
    try:
        names = ("tokenizer.json", "model.safetensors")
        vocabulary, tensors = (hf_hub_download(REPOSITORY, n, revision=REVISION) for n in names)
    except Exception as error:  # A cut download raises an error of the Hub's HTTP library.
        raise InputError(
            f"{REPOSITORY} is not cached, and could not be downloaded ({type(error).__name__}). "
            "Run this once with a connection to the Hugging Face Hub."
        ) from None
    try:
        tokenizer, weights = Tokenizer.from_file(vocabulary), load_file(tensors)
    except Exception as error:  # Each library has errors of its own.
        raise InputError(
            f"The copy of {REPOSITORY} in {Path(tensors).parents[2]} cannot be read ({error}). "
            "Delete that folder, and it is downloaded again."
        ) from None
    tree = jax.device_put(traverse_util.unflatten_dict(weights, sep="."))
    return tokenizer.compile(), tree, Path(vocabulary)


@jax.jit
def _encode(weights: Any, pieces: Int[Array, "B T"]) -> Float[Array, "B 384"]:
    """BERT, and then the mean over the pieces that are not padding."""

    def dense(layer: Any, x: Array) -> Array:
        return jnp.dot(x, layer["weight"].T, precision="highest") + layer["bias"]

    def norm(layer: Any, x: Array) -> Array:
        return jax.nn.standardize(x, epsilon=1e-12) * layer["weight"] + layer["bias"]

    def add(layer: Any, x: Array, inner: Array) -> Array:
        return norm(layer["LayerNorm"], x + dense(layer["dense"], inner))

    tables, present = weights["embeddings"], pieces > 0
    x = tables["word_embeddings"]["weight"][pieces] + tables["token_type_embeddings"]["weight"][0]
    x = norm(tables["LayerNorm"], x + tables["position_embeddings"]["weight"][: pieces.shape[1]])
    for _, layer in sorted(weights["encoder"]["layer"].items()):
        query, key, value = (
            dense(layer["attention"]["self"][name], x).reshape(*pieces.shape, _HEADS, -1)
            for name in ("query", "key", "value")
        )
        attended = jax.nn.dot_product_attention(query, key, value, mask=present[:, None, None])
        x = add(layer["attention"]["output"], x, attended.reshape(x.shape))
        inner = jax.nn.gelu(dense(layer["intermediate"]["dense"], x), approximate=False)
        x = add(layer["output"], x, inner)
    total = x.sum(axis=1, where=present[..., None])
    return total / (jnp.linalg.norm(total, axis=-1, keepdims=True) + 1e-9)
