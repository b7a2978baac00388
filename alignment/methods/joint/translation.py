"""IBM Model 1 from words to values, which gives the HMM's word tables their prior (Eq. 11).

The HMM cannot find these links by itself. A clause's words predict one another far better than the
log predicts any, so whichever state first takes a clause keeps it, and that is mostly the
background. Model 1 has no clauses, so only co-occurrence with the log moves it.
"""

import numpy as np
from jaxtyping import Float, Int

from alignment.methods.joint.cooccurrence import Cooccurrence
from alignment.methods.joint.lexicon import Reading
from alignment.methods.joint.symbols import FIRST_WORD, PAUSE, Text
from alignment.preprocess.vocabulary import Vocabulary

_ITERATIONS = 30
_DISCOUNT = (
    0.5  # Taken from each expected count, as a sparse Dirichlet prior's variational EM does.
)
_FEW_USES, _FEW_LINKS = 2.0, 15.0  # Counts that say little: of a word, and of all a value's words.
_TRUST = 200.0  # The prior odds of a linked word against any word, were every word linked.


def word_prior(
    cooccurrence: Cooccurrence,
    reading: Reading,
    text: Text,
    unigram: Float[np.ndarray, " V"],
    vocabulary: Vocabulary,
) -> Float[np.ndarray, "values V"]:
    """Returns the prior mean of the log weight of each word, for each value.

    The more of the text the links explain, the surer it is that they are most of what is said.
    """
    symbols = text.words[text.words != PAUSE]
    words = np.flatnonzero(symbols >= FIRST_WORD)
    # A word is a different unit under each stem, as "day" is in "a grey day" and "all day".
    keys, units = np.unique(np.c_[symbols, reading.stems][words], axis=0, return_inverse=True)
    ids = [cooccurrence.ids.get(value, 0) for _, value in vocabulary.values]
    values, rows = np.unique([0, *ids], return_inverse=True)
    meanings = np.array([cooccurrence.ids[value] for value in reading.meanings])[keys[:, 1]]

    unit, value, counts = _fit_links(cooccurrence, words, units, values, meanings)
    links = np.zeros((len(values), len(unigram)))
    np.add.at(links, (value, keys[unit, 0]), counts)
    shares = links / (links.sum(axis=1, keepdims=True) + _FEW_LINKS)
    explained = links.sum() / max(len(symbols), 1)
    return np.log1p(_TRUST * explained**2 * shares / unigram)[rows].astype(np.float32)


def _fit_links(
    cooccurrence: Cooccurrence,
    words: Int[np.ndarray, " N"],
    units: Int[np.ndarray, " N"],
    values: Int[np.ndarray, " K"],
    meanings: Int[np.ndarray, " units"],
) -> tuple[Int[np.ndarray, " L"], Int[np.ndarray, " L"], Float[np.ndarray, " L"]]:
    """Fits p(value or none | unit) by EM, with one prior count for none and one for its meaning.

    Returns:
        For each link, its unit, its place in `values`, and its count beyond chance. That is 0
        unless the link explains most of the unit's uses, and a third of them beyond chance:
        chatter goes with the commonest type of event, but weakly.
    """
    pairs = cooccurrence.ratios[words][:, values].tocoo()
    keys, links = np.unique(units[pairs.row] * len(values) + pairs.col, return_inverse=True)
    unit, value = np.divmod(keys, len(values))
    weights, prior = cooccurrence.weights(words, units), values[value] == meanings[unit]

    linked, unlinked = prior + 0.1, np.ones(len(meanings))
    for _ in range(_ITERATIONS):
        joint = linked[links] * pairs.data
        scales = weights / (np.bincount(pairs.row, joint, len(words)) + unlinked[units])
        posterior = joint * scales[pairs.row]
        counts = np.bincount(links, posterior)
        linked = (counts - _DISCOUNT).clip(0) + prior
        unlinked = unlinked * np.bincount(units, scales) + 1

    beyond_chance = np.bincount(links, posterior * (1 - 1 / pairs.data).clip(0))
    uses = np.bincount(units, weights)[unit]
    is_main = (counts > uses / 2) & (beyond_chance > uses / 3)
    return unit, value, is_main * beyond_chance * (1 - _FEW_USES / counts.clip(_FEW_USES))
