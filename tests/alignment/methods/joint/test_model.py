import functools
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from alignment.methods.joint import model
from alignment.methods.joint.encoding import Batch
from alignment.methods.joint.splits import Splits
from alignment.methods.joint.symbols import NAME, PAUSE, Symbols, Text

WORDS, VALUES, TYPES, WIDTH = 4, 3, 2, 3
UNIGRAM = np.array([0, 0.2, 0.3, 0.5], np.float32)
SHARES = np.array([0.5, 0.3, 0.2])  # Of three people.
SAID = [(1, None), (3, None), *((NAME, person) for person in range(3))]


def every_utterance():
    """A row for each two words, beside two events: person 0 with 1, and person 2 alone."""
    rng, rows, probabilities = np.random.default_rng(0), [], []
    lags, leads = rng.integers(0, 19, (2, 4, WIDTH))
    for pair in itertools.product(SAID, repeat=2):
        who = np.array([[p == person for p in range(3)] for _, person in pair]) / SHARES
        who = np.pad(who, ((1, 1), (0, 0)))
        nobody = np.pad([person is not None for _, person in pair], 1)  # Fills the empty role.
        ratios = np.stack([who[:, [0, 2, 0]], np.stack([who[:, 1], nobody, nobody], 1)], axis=1)
        each = np.ones((4, 1), int)
        rows.append(
            Batch(
                words=np.array([PAUSE, pair[0][0], pair[1][0], PAUSE]),
                splits=np.array([1, 1, 0.3, 1]),
                is_name=nobody * 1.0,
                name_ratios=ratios,
                active_ratios=who[:, :2].mean(axis=1),
                slots=each * [1, 2, 0],
                previous=each * [0.6, 0.1, 0],
                set_ids=each * [1, 0, 0],
                types=each * [0, 1, 0],
                lags=lags,
                previous_lags=leads,
                ruled_out=np.zeros((4, 1 + WIDTH), bool),
                line_sets=np.array([[0.0, 1, 1], [0, 1, 0]]),
            )
        )
        probabilities.append(
            np.prod([UNIGRAM[w] * (1 if p is None else SHARES[p]) for w, p in pair])
        )
    return jax.tree.map(lambda *fields: np.stack(fields), *rows), np.array(probabilities)


@pytest.fixture(scope="module")
def inputs():
    rng = np.random.default_rng(1)
    first = model.prior_params(WORDS, VALUES, np.array([0.4, 0.6]), roles=2, brevity=0)
    params = jax.tree.map(lambda t: t + rng.normal(size=t.shape).astype(np.float32), first)
    type_values = np.array([[0, 0.5, 0.2], [0, 0.1, 1]], np.float32)
    symbols = Symbols(None, UNIGRAM, None, None, type_values)
    return params, symbols, every_utterance()[0]


def test_the_probabilities_of_all_utterances_sum_to_one(inputs, full_precision):
    params, symbols, lines = inputs
    by_line = jax.jit(jax.vmap(model.log_likelihood, (None, None, None, None, 0)))
    ratios = np.exp(
        by_line(params, params, 1.0, symbols, jax.tree.map(lambda x: x[:, None], lines))
    )
    assert np.ptp(ratios) > 1
    assert ratios @ every_utterance()[1] == pytest.approx(1, abs=1e-4)


def by_enumeration(numerator, normalizer, symbols, line):
    """Returns the log ratio of two words, and their posteriors, from docs/joint.md's equations.

    The states are the background, the null event of each type, and the two real candidates.
    """
    num, den = (jax.tree.map(jnp.exp, each) for each in (numerator, normalizer))
    sets = line.line_sets
    states = [(1, None), *((2, g) for g in range(TYPES)), *((3, c) for c in range(2))]

    @functools.cache
    def emission(t, kind, index):
        word = line.words[t]

        def ratio(table):
            return getattr(num, table)[:, word] / (getattr(den, table) @ UNIGRAM)

        words, row = ratio("base_words")[0], kind - 1
        if kind > 1:
            x = symbols.type_values[index] if kind == 2 else sets[line.set_ids[t, index]]
            words = ratio("base_words")[1] + (x * num.mixture) @ ratio("value_words")
            words /= 1 + x @ den.mixture
        names = num.activity[row] @ jnp.array([line.active_ratios[t], line.is_name[t]])
        names /= den.activity[row].sum()
        if kind == 3:
            up, down = (
                np.array([0.8, 0.1, 0.1])
                * w.roles[0, line.words[t - 1]]
                * w.roles[1, line.words[t + 1]]
                for w in (num, den)
            )
            names = up @ jnp.append(line.name_ratios[t, :, index], names) / down.sum()
        return words * (1 - line.is_name[t] + names)

    @functools.cache
    def weight(is_numerator, t, old, new):
        w = num if is_numerator else den

        def jump(size):
            return np.searchsorted(model.JUMPS, size, side="right")

        (before, i), (kind, j) = old, new
        pair = w.transitions[before, kind]
        if before == kind == 3 or (old == new and kind == 2):
            pair = w.jump_within[jump(j - i)]
        if kind < 3:
            return pair * (w.null_events[j] if kind == 2 else 1)
        q, lag = line.previous[t, :2], line.lags[t, j]
        follows = q @ w.jump_between[jump(j - np.arange(2))] + (1 - q.sum()) * w.jump_between[-1]
        timing = w.lag[lag] * w.type_lag[line.types[t, j], model._COARSE_LAGS[lag]]
        timing *= w.previous_lag[line.previous_lags[t, j]]
        return pair * follows * timing * jnp.prod(w.salience ** sets[line.set_ids[t, j]])

    def step(t, old, new):
        moved = weight(True, t, old, new) / sum(weight(False, t, old, each) for each in states)
        return (line.splits[t] * moved + (1 - line.splits[t]) * (old == new)) * emission(t, *new)

    paths = jnp.array([[step(1, (0, None), a) * step(2, a, b) for b in states] for a in states])
    return jnp.log(paths.sum()), jnp.stack([paths.sum(1), paths.sum(0)])[:, -2:] / paths.sum()


@pytest.mark.parametrize("utterance", [2, 19])
def test_an_update_equals_one_from_enumerating_every_path(inputs, utterance, full_precision):
    params, symbols, lines = inputs
    batch = jax.tree.map(lambda x: x[utterance, None], lines)
    line = jax.tree.map(lambda x: x[0], batch)
    (expected, posterior), (up, down) = jax.value_and_grad(by_enumeration, (0, 1), has_aux=True)(
        params, params, symbols, line
    )
    counts, found = model.e_step(params, symbols, batch)
    assert counts.log_likelihood == pytest.approx(float(expected), abs=1e-4)
    np.testing.assert_allclose(found[0, 1:3, :2], posterior, atol=1e-4)

    prior = jax.tree.map(np.zeros_like, params)
    for name, new in model.m_step(params, counts, prior)._asdict().items():
        old, seen, due = getattr(params, name), getattr(up, name), -getattr(down, name)
        strength = {"base_words": 1, "value_words": 1, "roles": 3}.get(name, 10)
        rate = 1 if name in ("base_words", "value_words", "mixture", "activity") else 0.5
        moved = rate * np.log((seen + strength) / (due + strength * np.exp(old)))
        np.testing.assert_allclose(new, old + moved, atol=1e-4, err_msg=name)


@pytest.mark.parametrize("platform", ["cuda", "tpu"])
def test_the_e_step_lowers_for_accelerators(inputs, platform):
    lowered = model.e_step.trace(*inputs).lower(lowering_platforms=(platform,))
    assert "while" in lowered.as_text()


def test_a_split_is_found_without_punctuation():
    passes, to, shoots = 4, 5, 6
    clauses = [[PAUSE, NAME, passes, to, NAME], [PAUSE, NAME, shoots]] * 500
    words = np.concatenate(clauses)
    splits = Splits.learn(Text(words, np.roll(words == PAUSE, 1)), size=8)
    joined = np.array([PAUSE, NAME, passes, to, NAME, NAME, shoots, 7])
    text = Text(joined, first=np.arange(8) == 1)
    assert (splits.probabilities(text, learned=True)[2:7] > 0.5).tolist() == [0, 0, 0, 1, 0]
    assert splits.probabilities(text, learned=False)[2:].max() < 0.5
