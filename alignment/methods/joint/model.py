"""The HMM's emissions and transitions, and its E and M steps. Equations are docs/joint.md's.

The states are the start, the background, a null event for each type, and the candidates. A null
event is worded like a real one and is not in the log. So a real event has nothing left to explain
but its names and its timing, and common events cannot soak up whatever is often talked about.

Every distribution is a product of weights over a normalizer. `trellis` takes the parameters twice,
as `numerator` and as `normalizer`, so that the log likelihood's two gradients are each weight's
count under the posterior and, negated, its count under the model.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from alignment.inference.batching import AnyArray
from alignment.inference.platforms import lookup
from alignment.inference.smoothing import Chain, forward_backward
from alignment.methods.joint.encoding import LAGS, Batch
from alignment.methods.joint.lexicon import PAUSE

_START, _BACKGROUND, _NULL, _EVENT = range(4)  # The classes of state. The start emits a pause.
JUMPS = np.array([-4, -1, 0, 1, 2, 3, 6])  # Bins of how many events later in the log the next is.
_SAME = 3  # The bin of 0.
_LAG_CENTRES = np.convolve([LAGS[0] - 6, *LAGS, LAGS[-1] + 20], [0.5, 0.5], "valid")
_COARSE_LAGS = np.searchsorted([-4.5, 3, 8, 18], _LAG_CENTRES)  # From "not yet" to a replay.
_ACTOR, _OTHER = 0.8, 0.1  # Prior weights of the roles: a name is most often the actor's.
_COPIED = 0.4  # That of each value that is copied.
_FORBIDDEN = 2e-9  # The weight of a state that a label rules out. Labels can be wrong.


class Params(NamedTuple):
    """The logarithms of the weights, or counts of their use. R is the number of name attributes."""

    base_words: Float[AnyArray, "2 V"]  # Each word in the background, and in talk of any event.
    value_words: Float[AnyArray, "values V"]  # Each word in talk of an attribute's value.
    mixture: Float[AnyArray, " values"]  # That value's weight in an event's mixture over words.
    salience: Float[AnyArray, " values"]  # How much likelier it makes an event to be mentioned.
    null_events: Float[AnyArray, " types"]
    lag: Float[AnyArray, " lags"]  # From the event's end to the fragment's first word.
    type_lag: Float[AnyArray, "types coarse"]  # The same, coarsely, for each type.
    previous_lag: Float[AnyArray, " lags"]  # From the event before, which often sets it up.
    jump_within: Float[AnyArray, " jumps"]  # From one event to the next in an utterance.
    jump_between: Float[AnyArray, " jumps+1"]  # From the last utterance's events, or from none.
    transitions: Float[AnyArray, "4 4"]  # From one class of state to another.
    roles: Float[AnyArray, "2 V R+1"]  # Whom a name stands for, by the word before and after it.
    activity: Float[AnyArray, "3 2"]  # Any other name is of someone active, or of anyone: by class.


_PRIOR_COUNTS = {"base_words": 1.0, "value_words": 1.0, "roles": 3.0}  # The others have 10.
_FULL_STEP = ("base_words", "value_words", "mixture", "activity")  # The rest share normalizers.


class Emissions(NamedTuple):
    """The ratio of each word's probability to its unigram probability."""

    background: Float[Array, " V"]
    value_sets: Float[Array, "V sets"]


class Counts(NamedTuple):
    """The log likelihood, and each weight's count under the `posterior` and under the `model`."""

    log_likelihood: Array
    posterior: Params
    model: Params


def prior_params(
    words: int,
    values: int,
    types: Float[np.ndarray, " G"],
    roles: int,
    brevity: float,
    copied: int = 0,
) -> Params:
    """Returns the prior's mean, from which EM starts. `types` has each type's share.

    The last `copied` of the `roles` are values, of which none is likelier than another.

    Most commentary is background. But a text of high `brevity` cannot teach how that sounds, and
    there a name that is said at the right time is trusted.
    """
    transitions = np.zeros((4, 4))
    transitions[:, _BACKGROUND], transitions[:, _NULL] = 2.0 * (1 - brevity), -1.0
    transitions[_BACKGROUND, _BACKGROUND] += 1.0
    jumps, by_word = len(JUMPS) + 1, np.zeros((2, words, roles + 1))
    by_word[0, :, roles - copied : -1] = np.log(_COPIED / _role_prior(roles)[roles - copied : -1])
    params = Params(
        base_words=np.zeros((2, words)),
        value_words=np.zeros((values, words)),
        mixture=np.full(values, -1.0),
        salience=np.zeros(values),
        null_events=np.log(np.sqrt(types) / np.sqrt(types).sum()),
        lag=np.log(0.02 + np.exp(-np.abs(_LAG_CENTRES) / 3)),
        type_lag=np.zeros((len(types), _COARSE_LAGS.max() + 1)),
        previous_lag=np.zeros(len(_LAG_CENTRES)),
        jump_within=2.0 * (np.arange(jumps) == _SAME),
        jump_between=np.zeros(jumps + 1),
        transitions=transitions,
        roles=by_word,
        activity=np.log([[0.3, 0.7]] * 3),
    )
    return Params(*(np.asarray(table, np.float32) for table in params))


def _role_prior(roles: int) -> Float[np.ndarray, " R+1"]:
    return np.array([_ACTOR, *_OTHER ** np.arange(1, roles), _OTHER])


def word_emissions(
    numerator: Params,
    normalizer: Params,
    value_sets: Float[AnyArray, "sets values"],
    unigram: Float[AnyArray, " V"],
) -> Emissions:
    """An event's words are a mixture of those of any event and of each of its values (Eq. 2)."""

    def ratios(numerator: AnyArray, normalizer: AnyArray) -> Array:
        return jnp.exp(numerator) / (jnp.exp(normalizer) @ unigram)[:, None]

    background, any_event = ratios(numerator.base_words, normalizer.base_words)
    by_value = ratios(numerator.value_words, normalizer.value_words)
    own = (value_sets * jnp.exp(numerator.mixture)) @ by_value
    total = 1 + value_sets @ jnp.exp(normalizer.mixture)
    return Emissions(background, (any_event + own).T / total)


def name_emissions(numerator: Params, normalizer: Params, text: Batch) -> tuple[Array, ...]:
    """Returns the ratio of whom each word names, for background, null and candidate (Eq. 3)."""
    ratios = jnp.stack([text.active_ratios, text.is_name], axis=-1)
    anyone = ratios @ jnp.exp(numerator.activity).T / jnp.exp(normalizer.activity).sum(axis=1)
    background, null, bystander = jnp.split(anyone, 3, axis=-1)

    def role_weights(params: Params) -> Float[Array, "T B R+1"]:
        before, after = jnp.asarray(params.roles)
        last, following = (jnp.roll(text.words, shift, axis=0) for shift in (1, -1))
        context = lookup(before, last) + lookup(after, following)
        return _role_prior(before.shape[1] - 1) * jnp.exp(context)

    roles = role_weights(numerator) / role_weights(normalizer).sum(axis=-1, keepdims=True)
    # A sum along an inner axis would take a third of the E-step, on a CPU.
    *own, other = jnp.split(roles, roles.shape[-1], axis=-1)
    event = sum(map(jnp.multiply, own, jnp.unstack(text.name_ratios, axis=-2)), other * bystander)
    unnamed = 1.000001 - text.is_name[..., None]
    return tuple(named + unnamed for named in (background, null, event))


def transition_weights(
    params: Params, value_sets: AnyArray, previous: AnyArray, text: Batch, classes: np.ndarray
) -> tuple[Float[Array, "T B S"], Float[Array, "S S"]]:
    """Returns the weight of arriving in each state at each word, and of each pair (Eqs. 5, 6)."""
    places, events = np.arange(len(classes)), classes == _EVENT
    jumps = np.searchsorted(JUMPS, places - places[:, None], side="right")
    pairs = lookup(params.transitions, classes[:, None], classes[None])
    pairs = jnp.where(events[:, None] & events, lookup(params.jump_within, jumps), pairs)
    pairs = jnp.where(np.diag(classes == _NULL), params.jump_within[_SAME], pairs)

    last, between = previous[text.slots], jnp.exp(params.jump_between)
    follows = last @ lookup(between, jumps[events][:, events])
    follows += (1 - last.sum(axis=-1, keepdims=True)) * between[-1]
    lag = lookup(jnp.exp(params.lag + params.type_lag[:, _COARSE_LAGS]), text.types, text.lags)
    event = follows * lag * lookup(jnp.exp(params.previous_lag), text.previous_lags)
    event *= text.mask * lookup(jnp.exp(value_sets @ params.salience), text.value_sets)
    others = jnp.exp(jnp.pad(params.null_events, (_NULL, 0)))
    arrive = jnp.append(jnp.broadcast_to(others, (*text.words.shape, len(others))), event, axis=-1)
    return arrive, jnp.where(classes == _START, 1.0, jnp.exp(pairs))


def trellis(
    numerator: Params,
    normalizer: Params,
    emissions: Emissions,
    value_sets: Float[AnyArray, "sets values"],
    previous: Float[AnyArray, " slots"],
    text: Batch,
) -> Chain:
    """Returns a batch's emissions (Eq. 1) and transitions (Eq. 4).

    `previous` is the posterior that the utterance before was about each candidate.
    """
    types, width = len(numerator.null_events), text.value_sets.shape[-1]
    classes = np.repeat([_START, _BACKGROUND, _NULL, _EVENT], [1, 1, types, width])
    words, splits = text.words[..., None], text.splits[..., None]

    background, null, event = name_emissions(numerator, normalizer, text)
    spoken = [
        jnp.zeros_like(background),
        background * lookup(emissions.background, words),
        null * lookup(emissions.value_sets[:, :types], text.words),
        text.mask * event * lookup(emissions.value_sets, words, text.value_sets),
    ]
    emit = jnp.where(words == PAUSE, classes == _START, jnp.concatenate(spoken, axis=-1))
    if text.ruled_out is not None:
        columns = np.maximum(np.arange(len(classes)) - _NULL - types + 1, 0)
        emit *= jnp.where(text.ruled_out[..., columns], _FORBIDDEN, 1.0)

    arrive, pairs = transition_weights(numerator, value_sets, previous, text, classes)
    all_arrivals, all_pairs = transition_weights(normalizer, value_sets, previous, text, classes)
    total = all_arrivals @ (all_pairs * (classes != _START)).T
    return Chain(emit, 1 - splits, jnp.where(words == PAUSE, 1.0, splits / total), arrive, pairs)


def _infer(chain: Chain, batch: Batch) -> tuple[Array, Chain, Float[Array, "T B C"]]:
    """Returns the log of Eq. 1, its gradient by the `chain`, and the candidates' posterior."""
    log_ratios, gradient = forward_backward(chain)
    return log_ratios.sum(), gradient, (chain.emit * gradient.emit)[..., -batch.mask.shape[-1] :]


@jax.jit
def posteriors(
    params: Params, value_sets: AnyArray, unigram: AnyArray, previous: AnyArray, batches: Batch
) -> Float[Array, "batches T B C"]:
    """Returns the posterior that each word refers to each candidate."""
    inputs = (params, params, word_emissions(params, params, value_sets, unigram))

    def of_batch(batch: Batch) -> Array:
        return _infer(trellis(*inputs, value_sets, previous, batch), batch)[2]

    return jax.lax.map(of_batch, batches)


@jax.jit
def e_step(
    params: Params, value_sets: AnyArray, unigram: AnyArray, previous: AnyArray, batches: Batch
) -> tuple[Counts, Float[Array, "batches T B C"]]:
    """Returns the counts (Eq. 7), and the `posteriors` too."""
    emissions, pull_back = jax.vjp(
        functools.partial(word_emissions, value_sets=value_sets, unigram=unigram), params, params
    )
    inputs = (params, params, emissions)

    def add(totals: tuple[Array, ...], batch: Batch) -> tuple[tuple[Array, ...], Array]:
        build = functools.partial(trellis, value_sets=value_sets, previous=previous, text=batch)
        chain, to_inputs = jax.vjp(build, *inputs)
        value, gradient, posterior = _infer(chain, batch)
        return jax.tree.map(jnp.add, totals, (value, *to_inputs(gradient))), posterior

    zeros = jax.tree.map(jnp.zeros_like, (jnp.float32(0), *inputs))
    (value, *direct, by_emissions), posterior = jax.lax.scan(add, zeros, batches)
    by_numerator, by_normalizer = jax.tree.map(jnp.add, tuple(direct), pull_back(by_emissions))
    return Counts(value, by_numerator, jax.tree.map(jnp.negative, by_normalizer)), posterior


@jax.jit
def m_step(params: Params, counts: Counts, prior: Params) -> Params:
    """Scales each weight by the ratio of its two counts, under a gamma prior (Eq. 8)."""

    def moved(
        name: str, own: AnyArray, posterior: AnyArray, model: AnyArray, mean: AnyArray
    ) -> AnyArray:
        strength = _PRIOR_COUNTS.get(name, 10.0)
        ratio = (posterior + strength) / (model + strength * jnp.exp(own - mean))
        return own + (1.0 if name in _FULL_STEP else 0.5) * jnp.log(ratio)

    return Params(*map(moved, Params._fields, params, counts.posterior, counts.model, prior))
