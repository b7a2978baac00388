import itertools

import jax
import numpy as np
import pytest

from alignment.methods.joint import model
from alignment.methods.joint.encoding import Batch
from alignment.methods.joint.lexicon import NAME, PAUSE, Text
from alignment.methods.joint.splits import Splits

WORDS, VALUES, TYPES, WIDTH = 4, 3, 2, 3
USUAL = np.array([0, 0.2, 0.3, 0.5], np.float32)
SHARES = np.array([0.5, 0.3, 0.2])  # Of three people.
SAID = [(1, None), (3, None), *((NAME, person) for person in range(3))]


def every_utterance():
    """A row for each two words, beside two events: person 0 with 1, and person 2 alone."""
    rng, rows, chances = np.random.default_rng(0), [], []
    lags, leads = rng.integers(0, 19, (2, 4, WIDTH))
    for pair in itertools.product(SAID, repeat=2):
        who = np.array([[p == person for p in range(3)] for _, person in pair]) / SHARES
        who = np.pad(who, ((1, 1), (0, 0)))
        nobody = np.pad([person is not None for _, person in pair], 1)  # Fills the empty role.
        lifts = np.stack([who[:, [0, 2, 0]], np.stack([who[:, 1], nobody, nobody], 1)], axis=1)
        each = np.ones((4, 1), int)
        rows.append(
            Batch(
                words=np.array([PAUSE, pair[0][0], pair[1][0], PAUSE]),
                splits=np.array([1, 1, 0.3, 1]),
                named=nobody * 1.0,
                lifts=lifts,
                timely=who[:, :2].mean(axis=1),
                present=each * [1, 1, 0] > 0,
                slots=each * [1, 2, 0],
                kinds=each * [2, 3, 0],
                types=each * [0, 1, 0],
                lags=lags,
                leads=leads,
            )
        )
        chances.append(np.prod([USUAL[w] * (1 if p is None else SHARES[p]) for w, p in pair]))
    return jax.tree.map(lambda *fields: np.stack(fields)[:, None], *rows), np.array(chances)


@pytest.fixture(scope="module")
def inputs():
    rng = np.random.default_rng(1)
    first = model.first_tables(WORDS, VALUES, np.array([0.4, 0.6]), roles=2, brevity=0)
    tables = jax.tree.map(lambda t: t + rng.normal(size=t.shape).astype(np.float32), first)
    kinds = np.array([[0, 0.5, 0.2], [0, 0.1, 1], [0, 1, 0], [0, 1, 1]], np.float32)
    return tables, kinds, USUAL, np.array([0, 0.6, 0.1], np.float32), every_utterance()[0]


def test_the_chances_of_all_utterances_sum_to_one(inputs, full_precision):
    tables, kinds, usual, told, batches = inputs

    @jax.jit
    def log_ratios(tables, kinds, usual, told, batches):
        emissions, tilt = model.emit(tables, tables, kinds, usual), np.zeros((1, 4, WIDTH))
        return jax.vmap(
            lambda batch: model.log_likelihood(tables, tables, emissions, tilt, kinds, told, batch)
        )(batches)

    ratios = np.exp(log_ratios(tables, kinds, usual, told, batches))
    assert np.ptp(ratios) > 1
    assert ratios @ every_utterance()[1] == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize("platform", ["cuda", "tpu"])
def test_the_e_step_lowers_for_accelerators(inputs, platform):
    lowered = model.expect.trace(*inputs).lower(lowering_platforms=(platform,))
    assert "while" in lowered.as_text()


def test_a_split_is_found_without_punctuation():
    passes, to, shoots = 4, 5, 6
    clauses = [[PAUSE, NAME, passes, to, NAME], [PAUSE, NAME, shoots]] * 500
    words = np.concatenate(clauses)
    splits = Splits.learn(Text(words, np.roll(words == PAUSE, 1)), size=8)
    joined = np.array([PAUSE, NAME, passes, to, NAME, NAME, shoots, 7])
    text = Text(joined, first=np.arange(8) == 1)
    assert (splits.chances(text, learned=True)[2:7] > 0.5).tolist() == [0, 0, 0, 1, 0]
    assert splits.chances(text, learned=False)[2:].max() < 0.5
