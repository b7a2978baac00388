"""The chance of commentary, given the events near it, and the updates that raise it.

The trellis has a row for each candidate, and rows for words about no event: an aside, and for each
type of event a ghost, which is worded like a real one and is not in the log. Ghosts leave a real
event nothing to explain but the names that it shares and its timing. Without them, common events
soak up whatever the commentators like to talk about.

Every distribution is a product of weights over their sum. `log_likelihood` takes the weights twice,
for the products and for the sums, so its two gradients are how often each weight was used and how
often it was expected to be. `update` moves each weight by the ratio of those.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from alignment.inference.batching import AnyArray
from alignment.inference.trellis import Factored, Trellis, log_partition
from alignment.methods.joint.encoding import LAGS, Batch
from alignment.methods.joint.lexicon import PAUSE

_START, _ASIDE, _GHOST, _EVENT = range(4)  # The kinds of row. Only a pause is at the start.
STEPS = np.array([-4, -1, 0, 1, 2, 3, 6])  # Bins of how many events later in the log the next is.
_SAME = 3  # The bin of 0.
_LAG_CENTRES = np.convolve([LAGS[0] - 6, *LAGS, LAGS[-1] + 20], [0.5, 0.5], "valid")
_PHASES = np.searchsorted([-4.5, 3, 8, 18], _LAG_CENTRES)  # From "not yet" to a replay.
_ACTOR, _BYSTANDER = 0.8, 0.1  # The usual chances that a name is that of these.


class Tables(NamedTuple):
    """The logarithms of the weights, or counts of their use. R is the number of name attributes."""

    topics: Float[AnyArray, "2 V"]  # Each word in asides, and in talk of any event.
    words: Float[AnyArray, "values V"]  # Each word in talk of an attribute's value.
    voices: Float[AnyArray, " values"]  # How much of an event's wording comes from that value.
    mentions: Float[AnyArray, " values"]  # How remarkable the value makes an event.
    ghosts: Float[AnyArray, " types"]
    lag: Float[AnyArray, " lags"]  # From the event's end to the fragment's first word.
    phase: Float[AnyArray, "types phases"]  # The same, coarsely, for each type.
    lead: Float[AnyArray, " lags"]  # The same from the event before, which often sets it up.
    within: Float[AnyArray, " steps"]  # From one event to the next in an utterance.
    between: Float[AnyArray, " steps+1"]  # From the last utterance's events, or from none.
    moves: Float[AnyArray, "4 4"]  # From one kind of row to another.
    roles: Float[AnyArray, "2 V R+1"]  # Whom a name stands for, by the word before and after it.
    timely: Float[AnyArray, "3 2"]  # A name is of someone busy, or of anyone: for each kind of row.


_PRIOR_COUNTS = {"topics": 1.0, "words": 1.0, "roles": 3.0}  # The others have 10.
_ALONE = ("topics", "words", "voices", "timely")  # The rest overlap, so they take half steps.


class Emissions(NamedTuple):
    """The log ratio of each word's chance to its chance anywhere."""

    aside: Float[Array, " V"]
    kinds: Float[Array, "kinds V"]


def first_tables(
    words: int, values: int, types: Float[np.ndarray, " G"], roles: int, brevity: float
) -> Tables:
    """Returns the starting guess, which is also the prior. `types` has each type's share.

    Most commentary is asides. But a text of high `brevity` cannot teach how they sound, and there
    a timely name is taken at its word.
    """
    moves = np.zeros((4, 4))
    moves[:, _ASIDE], moves[:, _GHOST] = 2.0 * (1 - brevity), -1.0
    moves[_ASIDE, _ASIDE] += 1.0
    steps = len(STEPS) + 1
    tables = Tables(
        topics=np.zeros((2, words)),
        words=np.zeros((values, words)),
        voices=np.full(values, -1.0),
        mentions=np.zeros(values),
        ghosts=np.log(np.sqrt(types) / np.sqrt(types).sum()),
        lag=np.log(0.02 + np.exp(-np.abs(_LAG_CENTRES) / 3)),
        phase=np.zeros((len(types), _PHASES.max() + 1)),
        lead=np.zeros(len(_LAG_CENTRES)),
        within=2.0 * (np.arange(steps) == _SAME),
        between=np.zeros(steps + 1),
        moves=moves,
        roles=np.zeros((2, words, roles + 1)),
        timely=np.log([[0.3, 0.7]] * 3),
    )
    return Tables(*(np.asarray(table, np.float32) for table in tables))


def emit(
    top: Tables,
    bottom: Tables,
    kinds: Float[AnyArray, "kinds values"],
    usual: Float[AnyArray, " V"],
) -> Emissions:
    """An event's words are a mixture of those of any event and those of each of its values."""

    def ratios(top: AnyArray, bottom: AnyArray) -> Array:
        return jnp.exp(top) / (jnp.exp(bottom) @ usual)[:, None]

    aside, any_event = ratios(top.topics, bottom.topics)
    own = (kinds * jnp.exp(top.voices)) @ ratios(top.words, bottom.words)
    total = 1 + kinds @ jnp.exp(bottom.voices)
    return Emissions(jnp.log(aside), jnp.log((any_event + own) / total[:, None]))


def trellis(
    top: Tables,
    bottom: Tables,
    emissions: Emissions,
    kinds: Float[AnyArray, "kinds values"],
    told: Float[AnyArray, " slots"],
    text: Batch,
) -> Trellis:
    """Returns the trellis of one line of a batch. Its rows are the start, aside, ghosts and events.

    `told` is the chance that the utterance before was about each candidate.
    """
    ghosts, width = len(top.ghosts), text.kinds.shape[-1]
    rows = np.repeat([_START, _ASIDE, _GHOST, _EVENT], [1, 1, ghosts, width])
    is_pause = text.words[:, None] == PAUSE

    in_aside, in_ghost, in_event = _names(top, bottom, text)
    in_event += emissions.kinds[text.kinds, text.words[:, None]]
    spoken = [
        jnp.full_like(in_aside, -jnp.inf),
        emissions.aside[text.words, None] + in_aside,
        emissions.kinds[:ghosts].T[text.words] + in_ghost,
        jnp.where(text.present, in_event, -jnp.inf),
    ]
    nodes = jnp.where(is_pause, jnp.where(rows == _START, 0.0, -jnp.inf), jnp.hstack(spoken))

    arrive, order = _choices(top, kinds, told, text, rows)
    all_arrivals, all_orders = _choices(bottom, kinds, told, text, rows)
    total = jnp.where(rows == _START, 0.0, jnp.exp(all_arrivals)) @ jnp.exp(all_orders).T
    leave = jnp.where(is_pause, 0.0, jnp.log(text.splits[:, None] / total))
    stay = jnp.broadcast_to(jnp.log1p(-text.splits[:, None]), leave.shape)
    return Trellis(nodes, Factored(stay[1:], leave[1:], arrive[1:], order))


def _names(top: Tables, bottom: Tables, text: Batch) -> tuple[Array, Array, Array]:
    """Returns the log ratio of the chance of each name, to its chance anywhere, in each row."""
    named = text.named[:, None]
    anyone = jnp.stack([text.timely, text.named], axis=-1) @ jnp.exp(top.timely).T
    anyone /= jnp.exp(bottom.timely).sum(axis=1)
    in_aside, in_ghost, bystander = jnp.split(anyone, 3, axis=1)

    def roles(tables: Tables) -> Float[Array, "T R+1"]:
        before, after = jnp.asarray(tables.roles)
        usual = [_ACTOR, *_BYSTANDER ** np.arange(1, before.shape[1] - 1), _BYSTANDER]
        context = before[jnp.roll(text.words, 1)] + after[jnp.roll(text.words, -1)]
        return np.array(usual) * jnp.exp(context)

    shares = roles(top) / roles(bottom).sum(axis=1, keepdims=True)
    in_event = (shares[:, :-1, None] * text.lifts).sum(axis=1) + shares[:, -1:] * bystander
    aside, ghost, event = (jnp.log(1.000001 - named + x) for x in (in_aside, in_ghost, in_event))
    return aside, ghost, event


def _choices(
    tables: Tables, kinds: AnyArray, told: AnyArray, text: Batch, rows: np.ndarray
) -> tuple[Float[Array, "T rows"], Float[Array, "rows rows"]]:
    """Returns the log weight of beginning a fragment in each row, and that of coming from each."""
    places = np.arange(len(rows))
    steps = np.searchsorted(STEPS, places - places[:, None], side="right")
    events = rows == _EVENT
    order = tables.moves[rows[:, None], rows]
    order = jnp.where(events[:, None] & events, tables.within[steps], order)
    order = jnp.where(np.diag(rows == _GHOST), tables.within[_SAME], order)

    last, between = told[text.slots], jnp.exp(tables.between)
    follows = last @ between[steps[events][:, events]]
    follows += (1 - last.sum(axis=-1, keepdims=True)) * between[-1]
    lag = (tables.lag + tables.phase[:, _PHASES])[text.types, text.lags] + tables.lead[text.leads]
    event = (kinds @ tables.mentions)[text.kinds] + lag + jnp.log(follows)
    arrive = [
        jnp.zeros((len(event), _GHOST)),
        jnp.broadcast_to(tables.ghosts, (len(event), len(tables.ghosts))),
        jnp.where(text.present, event, -jnp.inf),
    ]
    return jnp.hstack(arrive), jnp.where(rows == _START, 0.0, order)


def log_likelihood(
    top: Tables,
    bottom: Tables,
    emissions: Emissions,
    tilt: Float[Array, "B T C"],
    kinds: AnyArray,
    told: AnyArray,
    batch: Batch,
) -> Array:
    """Returns the log ratio of the chance of a batch's words to their chance with no events.

    Its gradient by `tilt`, which adds to the events' nodes, is the chance of each at each word.
    """

    def of_line(text: Batch, tilt: Array) -> Array:
        built = trellis(top, bottom, emissions, kinds, told, text)
        tilt = jnp.pad(tilt, ((0, 0), (built.nodes.shape[1] - tilt.shape[1], 0)))
        return log_partition(built._replace(nodes=built.nodes + tilt))

    return jax.vmap(of_line)(batch, tilt).sum()


@jax.jit
def posteriors(
    tables: Tables, kinds: AnyArray, usual: AnyArray, told: AnyArray, batches: Batch
) -> Float[Array, "batches B T C"]:
    """Returns the chance that each word refers to each candidate."""
    emissions = emit(tables, tables, kinds, usual)

    def of_batch(batch: Batch) -> Array:
        tilt = jnp.zeros(batch.kinds.shape)
        return jax.grad(log_likelihood, 3)(tables, tables, emissions, tilt, kinds, told, batch)

    return jax.lax.map(of_batch, batches)


class Counts(NamedTuple):
    """The log likelihood, and how often each weight was `used` and was `expected` to be."""

    log_likelihood: Array
    used: Tables
    expected: Tables


@jax.jit
def expect(
    tables: Tables, kinds: AnyArray, usual: AnyArray, told: AnyArray, batches: Batch
) -> tuple[Counts, Float[Array, "batches B T C"]]:
    """The E step: returns the counts, and the `posteriors` too."""
    emissions, pull_back = jax.vjp(
        lambda top, bottom: emit(top, bottom, kinds, usual), tables, tables
    )
    inputs = (tables, tables, emissions)

    def add(totals: tuple[Array, ...], batch: Batch) -> tuple[tuple[Array, ...], Array]:
        value, (*gradients, chances) = jax.value_and_grad(log_likelihood, (0, 1, 2, 3))(
            *inputs, jnp.zeros(batch.kinds.shape), kinds, told, batch
        )
        return jax.tree.map(jnp.add, totals, (value, *gradients)), chances

    zeros = jax.tree.map(jnp.zeros_like, (jnp.float32(0), *inputs))
    (value, top, bottom, through), chances = jax.lax.scan(add, zeros, batches)
    used, unused = jax.tree.map(jnp.add, (top, bottom), pull_back(through))
    return Counts(value, used, jax.tree.map(jnp.negative, unused)), chances


@jax.jit
def update(tables: Tables, counts: Counts, prior: Tables) -> Tables:
    """The M step. Each weight has a gamma prior, whose mean is in `prior`."""

    def moved(
        name: str, table: AnyArray, used: AnyArray, expected: AnyArray, usual: AnyArray
    ) -> AnyArray:
        strength = _PRIOR_COUNTS.get(name, 10.0)
        ratio = (used + strength) / (expected + strength * jnp.exp(table - usual))
        return table + (1.0 if name in _ALONE else 0.5) * jnp.log(ratio)

    return Tables(*map(moved, Tables._fields, tables, counts.used, counts.expected, prior))
