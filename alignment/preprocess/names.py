"""Whom each word names, though names are misspelt, misheard, split in two or nicknames."""

import dataclasses
import itertools
import re
from collections.abc import Iterable, Sequence
from typing import ClassVar

import jellyfish
import numpy as np
import scipy
from jaxtyping import Float, Int
from rapidfuzz import distance, process

from alignment.corpus.records import Event
from alignment.errors import require, require_range
from alignment.preprocess.text import STOP_WORDS, Splitter, Word
from alignment.preprocess.tokens import ValueMatcher

_MATCHINGS = ("spelling", "sound", "timing", "tokens")
_SHORTEST_MISSPELT, _SHORTEST_MISHEARD = 5, 3  # Shorter words are a letter from too many others.
_CAPITAL, _LOWER, _CASELESS = range(3)  # How a word is written.
_STRICTER = np.array([0.0, 0.24, 0.1])  # The further likeness that each of those needs.
_STRICTER_IN_TWO = 0.08
_SLOPE = 20.0  # Log odds for each unit of likeness.
_NICKNAME = -7.0  # The log odds that a capitalized word is a name that it is nothing like.
_CLIPS = np.array([(-3, np.inf), (-np.inf, 5), (-3, 3)])  # How far timing can move those odds.


@dataclasses.dataclass(frozen=True)
class Names:
    """Which attributes are matched against the words as strings, and how loosely.

    Attributes:
        attributes: Those that hold names. The first that an event has names who acts in it.
        similarity: The least likeness that is a match.
        matching: `spelling` compares letters. `sound` also finds misheard names, as probabilities.
            `timing` adds when a word is said, which finds nicknames. `tokens` is for written text,
            and matches names as copied values are, so that any method can have those.
        min_probability: A fainter match is dropped. It is for the methods that take any match
            for a mention, since `sound`, `timing` and `tokens` give many faint ones.
    """

    attributes: tuple[str, ...] = ("player", "recipient", "team")
    similarity: float = 0.65
    matching: str = "spelling"
    min_probability: float = 0.0
    splitter: ClassVar[Splitter] = Splitter()

    def validate(self) -> None:
        require(bool(self.attributes), "attributes is empty. Give one or more, such as player.")
        require(
            not isinstance(self.attributes, str),
            f"attributes is one text. Give a tuple: ({self.attributes!r},).",
        )
        require_range(self, 0.1, 1, "similarity")
        require_range(self, 0, 1, "min_probability")
        require(
            self.matching in _MATCHINGS,
            f"matching is {self.matching!r}. Choose one of: {', '.join(_MATCHINGS)}.",
        )

    def splitter_for(self, events: Iterable[Event]) -> Splitter:
        """Returns the splitter that keeps the names of `events` whole."""
        held = (e.attributes.get(attribute, ()) for e in events for attribute in self.attributes)
        return self.splitter.knowing(name for names in held for name in names)


class NameMatcher:
    """Matches the W words of a period's commentary to the N names of its log.

    Args:
        texts: The utterances.
        words: Those of each.
        roster: The names. An empty one is never matched.
        settings: How to match.
        splitter: Which made the words.

    Attributes:
        likeness: How like each name each word is, from 0 to 1, by the text alone.
    """

    def __init__(
        self,
        texts: Sequence[str],
        words: Sequence[Sequence[Word]],
        roster: Sequence[str],
        settings: Names,
        splitter: Splitter,
    ) -> None:
        self._texts, self._words, self._roster = texts, words, roster
        self._forms = [word.form for utterance in words for word in utterance]
        self._parts = [*map(splitter.name_parts, roster)]
        self._has_capital = np.array([name != name.lower() for name in roster], bool)
        self.likeness: Float[np.ndarray, "W N"]
        if settings.matching == "tokens":
            self.likeness = np.vstack([*map(ValueMatcher(roster, splitter).likeness, texts, words)])
        elif settings.matching == "spelling":
            self.likeness = self._by_spelling(settings.similarity)
        else:
            self._cases = _cases(texts, words, bool(self._has_capital.any()))
            self._log_odds = self._by_sound(settings.similarity)
            self.likeness = _probabilities(self._log_odds)

    def with_timing(self, evidence: Float[np.ndarray, "W N"]) -> Float[np.ndarray, "W N"]:
        """Returns the likeness by sound, given the log `evidence` of when each word is said.

        A word is judged by the other times that it is said, since the aligner weighs this one.
        """
        spellings = np.unique(np.array(self._forms, str), return_inverse=True)[1] * 3 + self._cases
        pooled = np.zeros((spellings.max(initial=0) + 1, len(self._roster)))
        np.add.at(pooled, spellings, evidence)
        least, most = _CLIPS[self._cases].T[..., None]
        return _probabilities(self._log_odds + np.clip(pooled[spellings] - evidence, least, most))

    def _by_spelling(self, least: float) -> Float[np.ndarray, "W N"]:
        """Returns 0, or a similarity from `least` to 1."""
        scores = similarity(self._forms, self._parts, by_sound=False)
        # With both in the log, Fernando is not Fernandinho.
        is_nearest = scores == scores.max(axis=1, keepdims=True, initial=0)
        # Where capitals are in use, "long" is not Shane Long.
        is_lower = [
            text[word.start : word.end].islower() and text != text.lower()
            for text, words in zip(self._texts, self._words, strict=True)
            for word in words
        ]
        is_miscased = np.array(is_lower, bool)[:, None] & self._has_capital
        return scores * (is_nearest & (scores >= np.float32(least)) & ~is_miscased)

    def _by_sound(self, even: float) -> Float[np.ndarray, "W N"]:
        """Returns the log odds against being no name. A capitalized word's are 0 at `even`."""
        forms, is_capital = self._forms, self._cases == _CAPITAL
        parts = [[*name, *map("".join, itertools.pairwise(name))] for name in self._parts]
        scores = similarity(forms, parts, by_sound=True)
        odds = _SLOPE * (scores - even - _STRICTER[self._cases, None])
        odds = np.where(is_capital[:, None], np.maximum(odds, _NICKNAME), odds)
        odds[np.isin(forms, [*STOP_WORDS]) & ~is_capital] = -np.inf

        # "Ben Teke" is Benteke, if the two words together are more like it than either is alone.
        utterances = np.repeat(np.arange(len(self._words)), [*map(len, self._words)])
        firsts = np.flatnonzero((np.diff(utterances) == 0) & (is_capital[:-1] | is_capital[1:]))
        joined = similarity([forms[i] + forms[i + 1] for i in firsts], parts, by_sound=True)
        is_better = joined > np.maximum(scores[firsts], scores[firsts + 1]) + 0.05
        together = np.where(is_better, _SLOPE * (joined - even - _STRICTER_IN_TWO), -np.inf)
        for places in (firsts, firsts + 1):
            odds[places] = np.maximum(odds[places], together)
        return np.where(np.array(self._roster, str) == "", -np.inf, odds)


def similarity(
    forms: Sequence[str], names: Sequence[Sequence[str]], by_sound: bool
) -> Float[np.ndarray, "forms names"]:
    """Returns how like each folded word is to the nearest part of each name, from 0 to 1.

    That is their share of letters in common which, `by_sound`, that of their Metaphone codes can
    raise. Short words must match exactly, and so must those with digits: pink1 is not pink10.
    """
    distinct, places = np.unique(np.array(forms, str), return_inverse=True)
    sides = distinct.tolist(), [part for name in names for part in name]
    scores = spelling = _letters_in_common(*sides)
    if by_sound:
        sound = _letters_in_common(*([jellyfish.metaphone(w) or w for w in s] for s in sides))
        scores = np.maximum(spelling, (spelling + sound) / 2)

    shortest = np.minimum.outer(*(np.array([*map(len, side)], int) for side in sides))
    digits = [np.array(["".join(filter(str.isdigit, w)) for w in side], str) for side in sides]
    is_long = shortest >= (_SHORTEST_MISHEARD if by_sound else _SHORTEST_MISSPELT)
    scores = np.where(is_long & (digits[0][:, None] == digits[1]), scores, spelling == 1)

    by_name = np.zeros((len(names), len(distinct)), np.float32)
    np.maximum.at(by_name, np.repeat(np.arange(len(names)), [*map(len, names)]), scores.T)
    return by_name.T[places]


def _letters_in_common(rows: Sequence[str], columns: Sequence[str]) -> Float[np.ndarray, "A B"]:
    """Returns the share of each two strings' letters in their longest common subsequence."""
    scorer = distance.Indel.normalized_similarity
    scores = process.cdist(rows, columns, scorer=scorer, dtype=np.float32)
    return scores.reshape(len(rows), len(columns))


def _probabilities(log_odds: Float[np.ndarray, "W N"]) -> Float[np.ndarray, "W N"]:
    probabilities = scipy.special.softmax(np.pad(log_odds, ((0, 0), (1, 0))), axis=1)[:, 1:]
    return np.where(probabilities < 0.005, 0, probabilities).astype(np.float32)


def _cases(
    texts: Sequence[str], words: Sequence[Sequence[Word]], names_have_capitals: bool
) -> Int[np.ndarray, " W"]:
    """A sentence's first word counts as lower-case, if it is ever written so."""
    written = []
    for text, utterance in zip(texts, words, strict=True):
        for at, word in enumerate(utterance):
            is_first = not at or re.search(r"[.!?]", text[utterance[at - 1].end : word.start])
            written.append((word.form, text[word.start : word.end].islower(), bool(is_first)))
    if not names_have_capitals or all(text in (text.lower(), text.upper()) for text in texts):
        return np.full(len(written), _CASELESS)
    common = STOP_WORDS | {form for form, is_lower, _ in written if is_lower}
    lower = [is_lower or (is_first and form in common) for form, is_lower, is_first in written]
    return np.where(lower, _LOWER, _CAPITAL)
