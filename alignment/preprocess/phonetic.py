"""Who each word names, when names are misspelt, misheard, split in two or replaced by nicknames."""

import itertools
import re
from collections.abc import Sequence

import jellyfish
import numpy as np
import scipy
from jaxtyping import Float, Int

from alignment.preprocess.spelling import digits_agree, letters_in_common
from alignment.preprocess.text import STOP_WORDS, Splitter, Word

_CAPITAL, _LOWER, _CASELESS = range(3)  # How a word is written.
_STRICTER = np.array([0.0, 0.24, 0.1])  # The further likeness that each of those needs.
_STRICTER_IN_TWO = 0.08
_SLOPE = 20.0  # Log odds for each unit of likeness.
_NICKNAME = -7.0  # The log odds that a capitalized word is a name that it is nothing like.
_CLIPS = np.array([(-3, np.inf), (-np.inf, 5), (-3, 3)])  # How far timing can move those odds.
_SHORTEST_FUZZY = 3


class NameMatcher:
    """The odds that each word of a period's commentary is each of its names, against being none.

    Args:
        texts: The utterances.
        words: Those of each.
        names: The log's. An empty one is never matched.
        even: The likeness at which a capitalized word is as likely a name as not.
        splitter: Which made the words.
    """

    def __init__(
        self,
        texts: Sequence[str],
        words: Sequence[Sequence[Word]],
        names: Sequence[str],
        even: float,
        splitter: Splitter,
    ) -> None:
        forms = [word.form for each in words for word in each]
        self._cases = _cases(texts, words, any(name != name.lower() for name in names))
        parts = [*map(splitter.name_parts, names)]
        likeness = _likeness(forms, parts)
        odds = _SLOPE * (likeness - even - _STRICTER[self._cases, None])
        odds = np.where(self._cases[:, None] == _CAPITAL, np.maximum(odds, _NICKNAME), odds)
        odds[np.isin(forms, [*STOP_WORDS]) & (self._cases != _CAPITAL)] = -np.inf

        # "Ben Teke" is Benteke, if the two words together are more like it than either is alone.
        owners = np.repeat(np.arange(len(words)), [len(each) for each in words])
        capital = self._cases == _CAPITAL
        firsts = np.flatnonzero((np.diff(owners) == 0) & (capital[:-1] | capital[1:]))
        joined = _likeness([forms[first] + forms[first + 1] for first in firsts], parts)
        is_better = joined > np.maximum(likeness[firsts], likeness[firsts + 1]) + 0.05
        together = np.where(is_better, _SLOPE * (joined - even - _STRICTER_IN_TWO), -np.inf)
        for places in (firsts, firsts + 1):
            odds[places] = np.maximum(odds[places], together)

        self._odds = np.where(np.array(names, str) == "", -np.inf, odds)
        self._spellings = np.unique(np.array(forms, str), return_inverse=True)[1] * 3 + self._cases

    def probabilities(
        self, evidence: Float[np.ndarray, "W N"] | None = None
    ) -> Float[np.ndarray, "W N"]:
        """Returns the probability that each word is each name.

        With the `evidence` of each word's time, a word is judged by when else it is said, too. Its
        own time is left out, since the aligner will weigh that.
        """
        odds = self._odds
        if evidence is not None:
            pooled = np.zeros((self._spellings.max(initial=0) + 1, odds.shape[1]))
            np.add.at(pooled, self._spellings, evidence)
            least, most = _CLIPS[self._cases].T[..., None]
            odds = odds + np.clip(pooled[self._spellings] - evidence, least, most)
        probabilities = scipy.special.softmax(np.pad(odds, ((0, 0), (1, 0))), axis=1)[:, 1:]
        return np.where(probabilities < 0.005, 0, probabilities).astype(np.float32)


def _cases(
    texts: Sequence[str], words: Sequence[Sequence[Word]], names_have_capitals: bool
) -> Int[np.ndarray, " W"]:
    """A sentence's first word counts as lower-case, if it is ever written so."""
    written = [
        (
            word.form,
            text[word.start : word.end].islower(),
            not at or _ends(text, each[at - 1], word),
        )
        for text, each in zip(texts, words, strict=True)
        for at, word in enumerate(each)
    ]
    if not names_have_capitals or all(text in (text.lower(), text.upper()) for text in texts):
        return np.full(len(written), _CASELESS)
    common = STOP_WORDS | {form for form, is_lower, _ in written if is_lower}
    lower = [is_lower or (is_first and form in common) for form, is_lower, is_first in written]
    return np.where(lower, _LOWER, _CAPITAL)


def _ends(text: str, left: Word, right: Word) -> bool:
    return bool(re.search(r"[.!?]", text[left.end : right.start]))


def _likeness(
    forms: Sequence[str], names: Sequence[Sequence[str]]
) -> Float[np.ndarray, "forms names"]:
    """Returns the likeness in spelling to the nearest part of a name, raised by that in sound."""
    distinct, places = np.unique(np.array(forms, str), return_inverse=True)
    said = distinct.tolist()
    parts_of = [[*own, *map("".join, itertools.pairwise(own))] for own in names]
    parts = [part for own in parts_of for part in own]

    spelling = letters_in_common(said, parts)
    sound = letters_in_common(*([jellyfish.metaphone(w) or w for w in ws] for ws in (said, parts)))
    shortest = np.minimum.outer(*(np.array([*map(len, ws)], int) for ws in (said, parts)))
    may_differ = (shortest >= _SHORTEST_FUZZY) & digits_agree(said, parts)
    scores = np.where(may_differ, np.maximum(spelling, (spelling + sound) / 2), spelling == 1)

    likeness = np.zeros((len(names), len(said)), np.float32)
    np.maximum.at(likeness, np.repeat(np.arange(len(names)), [*map(len, parts_of)]), scores.T)
    return likeness.T[places]
