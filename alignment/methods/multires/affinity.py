"""How well a word describes an event: its best affinity to any of its attributes (Eq. 4)."""

from collections.abc import Sequence
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from alignment.inference.svm import SparseMatrix, fit_sparse_svms
from alignment.preprocess.scenes import Scene
from alignment.preprocess.text import STOP_WORDS
from alignment.preprocess.vocabulary import UNKNOWN, Vocabulary

_OTHER_NAMES = 0.5  # The actor's name speaks for an event more than the other names do.


class Affinities(NamedTuple):
    """Each word's affinity to each event, from -1 to 1, and the attribute that gives it."""

    scores: Float[np.ndarray, "T E"]
    sources: Int[np.ndarray, "T E"]  # A value's id, or -1 - R for the event's name number R.


def fit_affinities(
    scenes: Sequence[Scene], vocabulary: Vocabulary, cost: float
) -> Float[Array, "words values"]:
    """Fits an SVM for each attribute:value, and returns their weights, each of unit length.

    An utterance is a positive example if one of its scene's events has that value. A value that no
    such event has gets zeros.
    """
    labels = np.full((vocabulary.value_count, len(scenes)), -1, np.float32)
    rows, columns = [], []
    for index, scene in enumerate(scenes):
        labels[[v for event in scene.events for v in vocabulary.value_ids(event)], index] = 1
        ids = {UNKNOWN, *content_ids(scene, vocabulary).tolist()}  # `UNKNOWN` carries the bias.
        rows += [index] * len(ids)
        columns += sorted(ids)
    examples = SparseMatrix(np.array(rows), np.array(columns), np.ones(len(rows), np.float32))
    costs = np.broadcast_to(cost * (labels > 0).any(axis=1, keepdims=True), labels.shape)
    weights = fit_sparse_svms(examples, labels, costs, vocabulary.word_count).at[:, UNKNOWN].set(0)
    return (weights / jnp.maximum(jnp.linalg.norm(weights, axis=1, keepdims=True), 1e-6)).T


def affinities(
    scene: Scene, vocabulary: Vocabulary, weights: Float[np.ndarray, "words values"]
) -> Affinities:
    """Returns the affinities of a scene. Names go by string match, and stop words have 0."""
    words = content_ids(scene, vocabulary)
    scores = np.zeros((len(words), len(scene.events)), np.float32)
    sources = np.zeros(scores.shape, int)
    matches, roles = scene.matches, np.arange(scene.names.shape[1])
    for index, event in enumerate(scene.events):
        values = vocabulary.value_ids(event) or [UNKNOWN]
        names = matches[:, index] * np.where(roles == scene.actors[index], 1, _OTHER_NAMES)
        options = np.hstack([weights[words][:, values], np.where(names > 0, names, -np.inf)])
        scores[:, index] = options.max(axis=1)
        sources[:, index] = np.append(values, -1 - roles)[options.argmax(axis=1)]
    return Affinities(scores, sources)


def content_ids(scene: Scene, vocabulary: Vocabulary) -> Int[np.ndarray, " T"]:
    """Returns the ids of the scene's words, with `UNKNOWN` for names and stop words."""
    is_stop = np.array([word.form in STOP_WORDS for word in scene.words], bool)
    return np.where(is_stop | scene.is_name, UNKNOWN, vocabulary.word_ids(scene.words))
