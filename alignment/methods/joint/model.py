"""The HMM's emissions and transitions, and its E and M steps. Equations are docs/joint.md's.

The states are the start, the background, a null event for each type, and the candidates. A null
event is worded like a real one and is not in the log. So a real event has nothing left to explain
but its names and its timing, and common events cannot soak up whatever is often talked about.
Utterances are packed end to end, and the pause before each forces the start state.

Every distribution is a product of weights over a normalizer. The functions take the parameters
twice, as `numerator` and as `normalizer`, so that `e_step` can differentiate by each.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from alignment.inference.batching import AnyArray
from alignment.inference.smoothing import Lines, log_likelihoods
from alignment.methods.joint.encoding import LAGS, Batch
from alignment.methods.joint.symbols import PAUSE, Symbols

_START, _BACKGROUND, _NULL, _EVENT = range(4)  # The classes of state. The start emits a pause.
JUMPS = np.array([-4, -1, 0, 1, 2, 3, 6])  # Bins of how many events later in the log the next is.
_SAME = 3  # The bin of 0.
_LAG_CENTRES = np.convolve([LAGS[0] - 6, *LAGS, LAGS[-1] + 20], [0.5, 0.5], "valid")
_COARSE_LAGS = np.searchsorted([-4.5, 3, 8, 18], _LAG_CENTRES)  # From "not yet" to a replay.
_ACTOR, _OTHER = 0.8, 0.1  # Prior weights of the roles: a name is most often the actor's.
_COPIED = 0.4  # That of each value that is copied.
_EPSILON = 1e-6  # Keeps every state possible at a word that is surely a name.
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


class Counts(NamedTuple):
    """The log likelihood, and each weight's count under the `posterior` and under the `model`."""

    log_likelihood: Float[AnyArray, ""]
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


def _classes(params: Params, batch: Batch) -> Int[np.ndarray, " S"]:
    """Returns the class of each state."""
    counts = [1, 1, len(params.null_events), batch.slots.shape[-1]]
    return np.repeat([_START, _BACKGROUND, _NULL, _EVENT], counts)


def word_emissions(
    numerator: Params, normalizer: Params, symbols: Symbols, batch: Batch
) -> tuple[Array, ...]:
    """Returns each word's ratio to its unigram, for background, null events and candidates (Eq. 2).

    An event's words are a mixture of those of any event and those of each of its values.
    """

    def ratios(numerator: AnyArray, normalizer: AnyArray) -> Array:
        return (jnp.exp(numerator).T / (jnp.exp(normalizer) @ symbols.unigram))[batch.words]

    background, any_event = jnp.split(ratios(numerator.base_words, normalizer.base_words), 2, -1)
    by_value = ratios(numerator.value_words, normalizer.value_words)

    def mixture(values: Float[AnyArray, "*lines K values"]) -> Float[Array, "B T K"]:
        weights, total = values * jnp.exp(numerator.mixture), values @ jnp.exp(normalizer.mixture)
        return (any_event + by_value @ weights.mT) / (1 + total[..., None, :])

    by_set = mixture(batch.line_sets)
    return background, mixture(symbols.type_values), _by_candidate(by_set, batch)


def name_emissions(numerator: Params, normalizer: Params, batch: Batch) -> tuple[Array, ...]:
    """Returns the ratio of whom each word names, for the same three classes of state (Eq. 3)."""
    ratios = jnp.stack([batch.active_ratios, batch.is_name], axis=-1)
    b = ratios @ jnp.exp(numerator.activity).T / jnp.exp(normalizer.activity).sum(axis=1)
    background, null, bystander = jnp.split(b, 3, axis=-1)  # b_t, for each class of state.

    def role_weights(params: Params) -> Float[Array, "B T R+1"]:
        before, after = jnp.asarray(params.roles)
        last, following = (jnp.roll(batch.words, shift, axis=-1) for shift in (1, -1))
        return _role_prior(before.shape[1] - 1) * jnp.exp(before[last] + after[following])

    roles = role_weights(numerator) / role_weights(normalizer).sum(axis=-1, keepdims=True)
    event = jnp.einsum("btr,btrc->btc", roles[..., :-1], batch.name_ratios)
    event += roles[..., -1:] * bystander
    unnamed = 1 + _EPSILON - batch.is_name[..., None]
    return background + unnamed, null + unnamed, event + unnamed


def emissions(
    numerator: Params, normalizer: Params, symbols: Symbols, batch: Batch
) -> Float[Array, "B T S"]:
    """Returns Eq. 2 times Eq. 3 in each state. Only the start state emits a pause."""
    words = word_emissions(numerator, normalizer, symbols, batch)
    names = name_emissions(numerator, normalizer, batch)
    background, null, event = map(jnp.multiply, words, names)
    no_event, by_event = jnp.split(jnp.where(batch.ruled_out, _FORBIDDEN, 1.0), [1], axis=-1)
    start = jnp.zeros_like(background)
    ratios = jnp.concatenate([start, background * no_event, null * no_event, event * by_event], -1)
    is_pause = batch.words[..., None] == PAUSE
    return jnp.where(is_pause, _classes(numerator, batch) == _START, ratios)


def transitions(numerator: Params, normalizer: Params, batch: Batch) -> tuple[AnyArray, ...]:
    """Returns Eq. 4 as the factors `stay`, `leave`, `arrive` and `order` of `Lines`."""

    def weights(params: Params) -> tuple[Array, Array]:
        return jnp.exp(arrival_scores(params, batch)), jnp.exp(order_scores(params, batch))

    (arrive, order), (all_arrivals, all_orders) = weights(numerator), weights(normalizer)
    total = all_arrivals @ (all_orders * (_classes(numerator, batch) != _START)).T
    splits, is_pause = batch.splits[..., None], batch.words[..., None] == PAUSE
    return 1 - splits, jnp.where(is_pause, 1.0, splits / total), arrive, order


def order_scores(params: Params, batch: Batch) -> Float[Array, "S S"]:
    """Returns the score of each state (columns) after each (rows) within an utterance (Eq. 5)."""
    classes = _classes(params, batch)
    is_event = classes == _EVENT
    is_jump = (is_event[:, None] & is_event) | np.diag(classes == _NULL)
    by_class = params.transitions[classes[:, None], classes]
    scores = jnp.where(is_jump, params.jump_within[_jumps(len(classes))], by_class)
    return jnp.where(classes == _START, 0.0, scores)


def arrival_scores(params: Params, batch: Batch) -> Float[Array, "B T S"]:
    """Returns the score of beginning a fragment in each state at each word (Eq. 6)."""
    salience = _by_candidate(batch.line_sets[:, None] @ params.salience, batch)
    lag = (params.lag + params.type_lag[:, _COARSE_LAGS])[batch.types, batch.lags]
    previous, between = jnp.asarray(batch.previous), jnp.exp(params.jump_between)
    follows = previous @ between[_jumps(previous.shape[-1])]
    follows += (1 - previous.sum(axis=-1, keepdims=True)) * between[-1]
    event = salience + lag + params.previous_lag[batch.previous_lags] + jnp.log(follows)

    others = jnp.pad(params.null_events, (_NULL, 0))  # The start and the background score 0.
    others = jnp.broadcast_to(others, (*batch.words.shape, len(others)))
    return jnp.concatenate([others, jnp.where(batch.slots > 0, event, -jnp.inf)], axis=-1)


def _by_candidate(by_set: Float[AnyArray, "B #T K"], batch: Batch) -> Float[Array, "B T C"]:
    """Returns the score of each candidate's set of values."""
    firsts = np.arange(by_set.size).reshape(by_set.shape)[..., :1]
    return jnp.take(by_set, firsts + batch.set_ids, mode="clip")


def _jumps(count: int) -> Int[np.ndarray, "count count"]:
    """Returns the bin of the jump from each of `count` events in a row to each."""
    return np.searchsorted(JUMPS, np.arange(count) - np.arange(count)[:, None], side="right")


def log_likelihood(
    numerator: Params, normalizer: Params, probe: Array, symbols: Symbols, batch: Batch
) -> Float[Array, ""]:
    """Returns the log of Eq. 1, summed over a batch.

    `probe` is ones that multiply the emissions, so that the gradient by it is the posterior.
    """
    emit = emissions(numerator, normalizer, symbols, batch) * probe
    stay, leave, arrive, order = transitions(numerator, normalizer, batch)
    by_word = (x.swapaxes(0, 1) for x in (emit, stay, leave, arrive))
    return log_likelihoods(Lines._make([*by_word, order])).sum()


def _probe(params: Params, batch: Batch) -> Float[Array, "B T S"]:
    return jnp.ones((*batch.words.shape, len(_classes(params, batch))))


@jax.jit
def posteriors(params: Params, symbols: Symbols, batch: Batch) -> Float[Array, "B T C"]:
    """Returns the posterior that each word refers to each candidate."""
    by_state = jax.grad(log_likelihood, 2)(params, params, _probe(params, batch), symbols, batch)
    return by_state[..., -batch.slots.shape[-1] :]


@jax.jit
def e_step(params: Params, symbols: Symbols, batch: Batch) -> tuple[Counts, Float[Array, "B T C"]]:
    """Returns a batch's expected counts (Eq. 7), and its `posteriors`.

    The log likelihood's gradient by the numerators is each weight's count under the posterior, and
    that by the normalizers is minus its count under the model.
    """
    differentiated = jax.value_and_grad(log_likelihood, argnums=(0, 1, 2))
    value, gradients = differentiated(params, params, _probe(params, batch), symbols, batch)
    by_numerator, by_normalizer, by_state = gradients
    counts = Counts(value, posterior=by_numerator, model=jax.tree.map(jnp.negative, by_normalizer))
    return counts, by_state[..., -batch.slots.shape[-1] :]


@jax.jit
def m_step(params: Params, counts: Counts, prior: Params) -> Params:
    """Scales each weight by the ratio of its two counts, under a gamma prior (Eq. 8)."""

    def update(
        name: str, theta: AnyArray, posterior: AnyArray, model: AnyArray, mean: AnyArray
    ) -> AnyArray:
        strength, rate = _PRIOR_COUNTS.get(name, 10.0), 1.0 if name in _FULL_STEP else 0.5
        ratio = (posterior + strength) / (model + strength * jnp.exp(theta - mean))
        return theta + rate * jnp.log(ratio)

    return Params(*map(update, Params._fields, params, counts.posterior, counts.model, prior))
