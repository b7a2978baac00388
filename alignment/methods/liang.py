"""The generative model of Liang, Jordan and Klein (2009), fitted by EM.

An utterance is a sequence of records, drawn by a Markov chain over their types, with a null record
for words about nothing. A record is a sequence of fields, by a Markov chain for each type, and a
field is one word or more. A name field copies its name, and any other draws from its value's words.
Where the paper gives a field a uniform length, ours may follow itself, which makes it geometric.
"""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from alignment.corpus.records import Alignment
from alignment.errors import require_range
from alignment.inference.batching import AnyArray, add_counts, buckets, pad_stack, round_up
from alignment.inference.chain import Chain, log_partition
from alignment.inference.semirings import Semiring, log_add, log_matvec, log_sum, safe_log
from alignment.methods.aligner import Aligner, Method, Weights, attribute_field
from alignment.preprocess.scenes import Scene
from alignment.preprocess.vocabulary import UNKNOWN, Vocabulary

_NULL, _OTHER = 0, 1  # The types of the null record and of an event with no known type.
_EDGE = 0  # In a chain over fields: from it is a record's start, and to it is its end.
_NARROW = 32  # Scenes with more records are batched apart, and so again at each doubling.


class Tables(NamedTuple):
    """Probabilities, or expected counts. Each sums to 1 over its last axis."""

    records: Float[Array, "types+1 types"]  # The next record's type. The last row is for the first.
    fields: Float[Array, "types attributes attributes"]
    words: Float[Array, "values words"]  # Row `UNKNOWN` is the null record's.


class Records(NamedTuple):
    """A scene's T words and its C records of up to F fields. Record 0 is the null record."""

    words: Int[AnyArray, " T"]  # Each word's id plus 1, or 0 on padding.
    types: Int[AnyArray, " C"]
    attributes: Int[AnyArray, "C F"]  # 0 on padding.
    values: Int[AnyArray, "C F"]  # -1 for a name.
    copies: Float[AnyArray, "T C F"]  # For a name field, the probability that it gives each word.


class _Transitions(NamedTuple):
    """The log probabilities between words, whose states are the pairs of a record and a field."""

    within: Float[Array, "C F F"]  # To a field of the same record.
    ends: Float[Array, "C F"]  # Or the record ends,
    follows: Float[Array, "C C"]  # another follows it,
    begins: Float[Array, "C F"]  # and begins with a field.

    def back_up(self, ahead: Float[Array, " C*F"], _: Semiring) -> Float[Array, " C*F"]:
        """Sums over the next word's states, with no matrix of all states by all states."""
        ahead = ahead.reshape(self.begins.shape)
        next_record = log_matvec(self.follows, log_sum(self.begins + ahead))
        return log_add(log_matvec(self.within, ahead), self.ends + next_record[:, None]).ravel()


def log_likelihood(
    tables: Tables, records: Records, probe: Float[Array, "T C"] | float = 0.0
) -> Float[Array, ""]:
    """Returns the log probability of the words.

    `probe` is zeros that add to each word's emission under each record, so that the gradient by it
    is the posterior of that record at that word.
    """
    words, types, attributes, values, copies = records
    is_word, has_field = words > 0, attributes > 0
    drawn = tables.words[values, words[:, None, None] - 1]
    nodes = safe_log(jnp.where(values < 0, copies, drawn) * has_field) + jnp.expand_dims(probe, -1)

    # Records of one type, or fields of one attribute, share its probability equally.
    same_type = jnp.maximum(((types[:, None] == types) & has_field.any(axis=1)).sum(axis=1), 1)
    same_attribute = (attributes[:, :, None] == attributes[:, None]).sum(axis=2)
    within = tables.fields[types[:, None, None], attributes[:, :, None], attributes[:, None]]
    edges = _Transitions(
        within=jnp.log(within / same_attribute[:, None]),
        ends=jnp.log(tables.fields[types[:, None], attributes, _EDGE]),
        follows=jnp.log(tables.records[types[:, None], types] / same_type),
        begins=jnp.log(tables.fields[types[:, None], _EDGE, attributes] / same_attribute),
    )
    initial = jnp.log(tables.records[-1, types] / same_type)[:, None] + edges.begins
    nodes = nodes.at[is_word.sum() - 1].add(edges.ends).reshape(len(words), -1)
    at_every_word = jax.tree.map(lambda x: x[None], edges)
    return log_partition(Chain(initial.ravel(), nodes, at_every_word, is_word))


@jax.jit
def e_step(tables: Tables, batch: Records) -> tuple[Array, Tables]:
    """Returns a batch's log likelihood, and the expected counts: `tables` times its gradient."""
    total, gradient = jax.value_and_grad(
        lambda tables: jax.vmap(log_likelihood, (None, 0))(tables, batch).sum()
    )(tables)
    return total, jax.tree.map(jnp.multiply, tables, gradient)


@jax.jit
def m_step(counts: Tables, smoothing: float) -> Tables:
    """Returns the smoothed counts as probabilities."""
    return jax.tree.map(lambda c: (c + smoothing) / (c + smoothing).sum(-1, keepdims=True), counts)


@jax.jit
def posteriors(tables: Tables, batch: Records) -> Float[Array, "B T C"]:
    """Returns the posterior that each word comes from each record."""
    probe = jnp.zeros(batch.copies.shape[:-1])
    return jax.vmap(jax.grad(log_likelihood, argnums=2), (None, 0, 0))(tables, batch, probe)


@dataclasses.dataclass(frozen=True)
class Liang(Method):
    """The paper's comparison. Each word takes the record that is likeliest for it.

    Attributes:
        iterations: Of EM, from uniform tables.
        smoothing: Added to every expected count.
        kind: The attribute that gives a record's type.
        max_events: The most that an utterance keeps: those that explain the most words.
        min_posterior: The least posterior with which a word takes an event.
    """

    iterations: int = 10
    smoothing: float = 0.01
    kind: str = attribute_field("type")
    max_events: int = 4
    min_posterior: float = 0.5

    stages: ClassVar[tuple[str, ...]] = ("tables",)

    def validate(self) -> None:
        require_range(self, 1, None, "iterations", "max_events")
        require_range(self, 1e-6, None, "smoothing")
        require_range(self, 0, 1, "min_posterior")

    def stage_settings(self, stage: str) -> tuple[Any, ...]:
        return self.iterations, self.smoothing, self.kind

    def fit_stage(
        self,
        stage: str,
        key: PRNGKeyArray,
        scenes: Sequence[Scene],
        vocabulary: Vocabulary,
        weights: Weights,
    ) -> tuple[Any, dict[str, float]]:
        """Returns the tables, and the log likelihood per word before their last update."""
        encoder = Encoder(vocabulary, self.kind, name_attributes=scenes[0].names.shape[1])
        batches = [jax.device_put(batch) for _, batch in encoder.batches(scenes)]
        tables = m_step(encoder.zeros(), 1.0)
        for _ in range(self.iterations):
            total = (np.float32(0), encoder.zeros())
            for batch in batches:
                total = add_counts(total, e_step(tables, batch))
            tables = m_step(total[1], self.smoothing)
        words = sum(len(scene.words) for scene in scenes if not scene.is_empty)
        return tables._asdict(), {"log_likelihood": float(total[0]) / max(words, 1)}

    def align(
        self, scenes: Sequence[Scene], vocabulary: Vocabulary, weights: Weights
    ) -> list[Alignment]:
        """Returns each scene's fragments."""
        alignments = [Alignment(scene.utterance.id) for scene in scenes]
        encoder = Encoder(vocabulary, self.kind, name_attributes=scenes[0].names.shape[1])
        tables = jax.device_put(Tables(**weights["tables"]))
        for members, batch in encoder.batches(scenes):
            by_row = np.asarray(posteriors(tables, batch))
            for index, posterior in zip(members, by_row, strict=False):
                alignments[index] = self._fragments(scenes[index], posterior)
        return alignments

    def explain(self, aligner: Aligner) -> dict[str, Any]:
        """Returns the likeliest words of each value."""
        return {"top_words": aligner.vocabulary.top_words(aligner.weights["tables"]["words"])}

    def _fragments(self, scene: Scene, padded: Float[np.ndarray, "T C"]) -> Alignment:
        posterior = padded[: len(scene.words), : len(scene.events) + 1]
        is_likeliest = posterior == posterior.max(axis=1, keepdims=True)
        links = (is_likeliest & (posterior >= self.min_posterior))[:, 1:]  # Not the null record.
        words_explained = (posterior[:, 1:] * links).sum(axis=0)
        ranks = np.argsort(np.argsort(-words_explained, kind="stable"))
        return scene.alignment(links & (ranks < self.max_events))


class Encoder:
    """Numbers the types and the attributes, and turns scenes into padded `Records`."""

    def __init__(self, vocabulary: Vocabulary, kind: str, name_attributes: int) -> None:
        self._vocabulary = vocabulary
        values = dict(enumerate(vocabulary.values, start=1))
        kinds = [value for value, (attribute, _) in values.items() if attribute == kind]
        self._types = {value: index for index, value in enumerate(kinds, start=_OTHER + 1)}
        # After `_EDGE` come the null field, the names and the other attributes.
        others = sorted({attribute for attribute, _ in values.values()})
        self._first_other = 2 + name_attributes
        self._attribute_count = self._first_other + len(others)
        self._attributes = {v: self._first_other + others.index(a) for v, (a, _) in values.items()}

    def zeros(self) -> Tables:
        """Returns tables of no counts."""
        types, attributes = _OTHER + 1 + len(self._types), self._attribute_count
        words = (self._vocabulary.value_count, self._vocabulary.word_count)
        shapes = ((types + 1, types), (types, attributes, attributes), words)
        return Tables(*(jnp.zeros(shape) for shape in shapes))

    def batches(self, scenes: Sequence[Scene]) -> Iterator[tuple[list[int], Records]]:
        """Yields the indices of some scenes that have words and candidates, and their records."""
        encoded = {i: self._encode(scene) for i, scene in enumerate(scenes) if not scene.is_empty}
        fields = max((-(-x.values.shape[1] // 4) * 4 for x in encoded.values()), default=0)
        counts = {i: round_up(len(records.types), _NARROW) for i, records in encoded.items()}
        for count in sorted(set(counts.values())):
            group = [index for index in encoded if counts[index] == count]
            for places, rows, length in buckets([len(encoded[i].words) for i in group]):
                members = [group[place] for place in places]
                yield members, _stack([encoded[i] for i in members], rows, (length, count, fields))

    def _encode(self, scene: Scene) -> Records:
        roles = scene.names.shape[1]
        types, attributes, values = [_NULL], [[1]], [[UNKNOWN]]
        for event, names in zip(scene.events, scene.names, strict=True):
            ids = self._vocabulary.value_ids(event)
            types.append(next((self._types[v] for v in ids if v in self._types), _OTHER))
            named = (2 + np.arange(roles)) * (names != "")
            attributes.append([*named, *(self._attributes[value] for value in ids)])
            values.append([-1] * roles + ids)
        shape = (len(types), max(map(len, values)))
        copies = np.zeros((len(scene.words), *shape), np.float32)
        parts = np.char.count(scene.names, " ") + 1
        copies[:, 1:, :roles] = scene.matches / parts
        return Records(
            self._vocabulary.word_ids(scene.words) + 1,
            np.array(types, np.int32),
            pad_stack(attributes, shape, np.int32),
            pad_stack(values, shape, np.int32),
            copies,
        )


def _stack(scenes: Sequence[Records], rows: int, size: tuple[int, int, int]) -> Records:
    """Pads to `rows` scenes, and to `size` words, records and fields."""
    shapes = (size[:1], size[1:2], size[1:], size[1:], size)
    columns = zip(zip(*scenes, strict=True), shapes, strict=True)
    return Records(*(pad_stack(x, (rows, *shape), x[0].dtype) for x, shape in columns))
