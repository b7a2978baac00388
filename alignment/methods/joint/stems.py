"""Finds the strings of letters that stand for values, by what is logged when each is said (Eq. 10).

A stem may be a part of a word, or run over several. Nothing here knows any language.
"""

import collections
import heapq
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.sparse import csr_array

from alignment.methods.joint.cooccurrence import Cooccurrence
from alignment.preprocess.letters import Letters

NO_STEM = -1

_FEWEST = 3  # Times that a stem is said, or a word that is kept apart from its stem's others.
_CURRENT = 2 / 3  # rho: the share of a stem's uses that are about a candidate.
_COST = 3.0  # The prior log odds against a string's standing for anything.
_ALIKE = 2.0  # The log odds, at each use, that a word means the name that it looks like.
_FURTHER_WORD = 0.05  # Those against each word after a stem's first.


class Stem(NamedTuple):
    """A string of folded letters, in which a space is the edge of a word.

    Attributes:
        letters: That string.
        value: What it stands for.
        words: The common words that have all of it in them. The commonest stands for the rare.
    """

    letters: str
    value: str
    words: Sequence[str] = ()


class _Terms(NamedTuple):
    """Those of Eq. 10. A use of a stem earns at its first word, and pays for each that it takes."""

    gains: csr_array  # Of shape [W, values].
    losses: Float[np.ndarray, " W"]  # Whatever the value.
    prices: Float[np.ndarray, " W"]
    costs: Float[np.ndarray, " values"]  # Paid once.


def learn_stems(letters: Letters, cooccurrence: Cooccurrence, likeness: csr_array) -> list[Stem]:
    """Adds the stem that raises the log posterior most, until none does.

    A stem takes the words that have none yet, and those whose stem is a part of it: "pink1" may
    come first, and "pink11" then be an exception to it.
    """
    by_chance = 1 - _CURRENT * cooccurrence.attended
    current = cooccurrence.ratios * (_CURRENT / by_chance)[:, None]
    gains, losses, prices, costs = terms = _Terms(
        gains=current.tocsr().log1p() + _ALIKE * likeness,
        losses=-np.log(by_chance) - _FURTHER_WORD,
        prices=_ALIKE * likeness.sum(axis=1) + _FURTHER_WORD,
        costs=_COST - np.log(cooccurrence.shares),
    )
    queue, values = sorted(_proposals(letters, cooccurrence, terms)), [*cooccurrence.ids]
    stems: list[Stem] = []
    owners, earned = np.full(len(prices), NO_STEM), np.zeros(len(prices))
    while queue:
        _, order, string, starts = heapq.heappop(queue)
        spans = letters.cover(string, starts)
        if len(spans := spans[_is_open(spans, owners, string, stems)]) < _FEWEST:
            continue
        firsts, is_distinct = spans[:, 0], np.diff(spans, prepend=-1) > 0
        forgone = losses[firsts] + ((prices[spans] + earned[spans]) * is_distinct).sum(axis=1)
        weights = cooccurrence.weights(firsts)
        scores = weights @ gains[firsts] - weights @ forgone - costs
        if (score := scores[best := scores.argmax()]) <= 0:
            continue
        if queue and score < -queue[0][0] - 0.01:  # Other stems have taken some of its words.
            heapq.heappush(queue, (-score, order, string, starts))
            continue
        owners[spans], earned[spans] = len(stems), -prices[spans]
        earned[firsts] += gains[firsts][:, [best]].toarray().ravel() - losses[firsts]
        stems.append(Stem(string, values[best]))
    return _with_words(stems, owners, letters.forms)


def find_stems(letters: Letters, stems: Sequence[Stem]) -> Int[np.ndarray, " W"]:
    """Returns the index of each word's stem, or `NO_STEM`. Stems take words as in learning."""
    owners, strings = np.full(len(letters.forms), NO_STEM), [stem.letters for stem in stems]
    for index, (string, starts) in enumerate(zip(strings, letters.find(strings), strict=True)):
        spans = letters.cover(string, starts)
        owners[spans[_is_open(spans, owners, string, stems)]] = index
    return owners


def _proposals(
    letters: Letters, cooccurrence: Cooccurrence, terms: _Terms
) -> Iterator[tuple[float, int, str, Int[np.ndarray, " N"]]]:
    """Yields each string that would pay as the only stem, to be sorted: best, then longest."""
    for length, starts, bounds in letters.repeats(_FEWEST):
        words, count = letters.words[starts], len(bounds) - 1
        weights = cooccurrence.weights(words, np.repeat(np.arange(count), np.diff(bounds)))
        said = csr_array((weights.astype(np.float32), words, bounds), (count, len(terms.losses)))
        gains = said @ terms.gains
        net = np.append(gains.data - terms.costs[gains.indices], 0)
        scores = np.maximum.reduceat(net, gains.indptr[:-1]) - said @ (terms.losses + terms.prices)
        for k in np.flatnonzero(scores > 0):
            own = starts[bounds[k] : bounds[k + 1]]
            yield -scores[k], -length, letters.text[own[0] : own[0] + length], own


def _is_open(
    spans: Int[np.ndarray, "N K"], owners: Int[np.ndarray, " W"], string: str, stems: Sequence[Stem]
) -> Bool[np.ndarray, " N"]:
    """Returns whether `string` may take each span of words."""
    present, places = np.unique(owners[spans], return_inverse=True)
    gives_way = [k == NO_STEM or stems[k].letters in string for k in present]
    return np.asarray(np.array(gives_way, bool)[places].all(axis=1))


def _with_words(
    stems: Sequence[Stem], owners: Int[np.ndarray, " W"], forms: Sequence[str]
) -> list[Stem]:
    words = [list[str]() for _ in stems]
    counts = collections.Counter(zip(owners.tolist(), forms, strict=True))
    for (k, form), count in counts.most_common():
        if k != NO_STEM and stems[k].letters.strip() in form and (count >= _FEWEST or not words[k]):
            words[k].append(form)
    return [stem._replace(words=own) for stem, own in zip(stems, words, strict=True)]
