"""Numbers the words and the attribute values that a method has weights for."""

import collections
import dataclasses
import functools
import logging
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float, Int

from alignment.corpus.corpus import Corpus
from alignment.corpus.records import Event
from alignment.preprocess.names import Names
from alignment.preprocess.text import Word

UNKNOWN = 0  # The id of a word or a value that the vocabulary lacks, and of padding.

_LOG = logging.getLogger(__name__)
_TOP_WORDS = 6
_ALWAYS_KEPT = 20  # In a short log, even the type has nearly as many values as there are events.


@dataclasses.dataclass(frozen=True)
class Vocabulary:
    """Folded words, and (attribute, value) pairs other than names. Ids count from 1."""

    words: tuple[str, ...]
    values: tuple[tuple[str, str], ...]

    @classmethod
    def from_corpus(cls, corpus: Corpus, names: Names = Names()) -> "Vocabulary":
        """Skips, with a notice, an attribute whose values seldom repeat, such as a coordinate."""
        seen: dict[str, list[str]] = collections.defaultdict(list)
        for event in corpus.events:
            for attribute, values in event.attributes.items():
                if attribute not in names.attributes:
                    seen[attribute].extend(values)
        if skipped := [attribute for attribute, values in seen.items() if _is_unique(values)]:
            _LOG.warning(
                "Skipping fields whose values seldom repeat: %s. They count only where text "
                "names them.",
                ", ".join(skipped),
            )
        splitter = names.splitter_for(corpus.events)
        words = {word.form for u in corpus.utterances for word in splitter.words(u.text)}
        pairs = {(a, value) for a, values in seen.items() if a not in skipped for value in values}
        return cls(tuple(sorted(words)), tuple(sorted(pairs)))

    @property
    def word_count(self) -> int:
        """The number of word ids, `UNKNOWN` included."""
        return len(self.words) + 1

    @property
    def value_count(self) -> int:
        """The number of value ids, `UNKNOWN` included."""
        return len(self.values) + 1

    def word_ids(self, words: Sequence[Word]) -> Int[np.ndarray, " T"]:
        """Returns each word's id."""
        return np.array([self._word_ids.get(word.form, UNKNOWN) for word in words], np.int32)

    def value_ids(self, event: Event) -> list[int]:
        """Returns the ids of those of `event`'s values that the vocabulary has."""
        pairs = ((a, value) for a, values in event.attributes.items() for value in values)
        return [self._value_ids[pair] for pair in pairs if pair in self._value_ids]

    def top_words(self, table: Float[np.ndarray, "values words"]) -> dict[str, dict[str, float]]:
        """Returns the few words with the most weight above 0, for each attribute:value."""
        return {
            ":".join(pair): {
                self.words[word]: row[word]
                for word in np.argsort(-row, kind="stable")[:_TOP_WORDS]
                if row[word] > 0
            }
            for pair, row in zip(self.values, table[1:, 1:], strict=True)
        }

    @functools.cached_property
    def _word_ids(self) -> dict[str, int]:
        return {word: index for index, word in enumerate(self.words, start=1)}

    @functools.cached_property
    def _value_ids(self) -> dict[tuple[str, str], int]:
        return {pair: index for index, pair in enumerate(self.values, start=1)}


def _is_unique(values: Sequence[str]) -> bool:
    distinct = len(set(values))
    # Rounded coordinates repeat in a long log, yet still have far more values than any category.
    return distinct > _ALWAYS_KEPT and distinct > min(len(values) / 2, 4 * len(values) ** 0.5)
