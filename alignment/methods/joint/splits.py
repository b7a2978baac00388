"""Where a fragment may begin, learned from how clauses begin and end.

Words that often end a clause, followed by words that often begin one, suggest a split even where
there is no punctuation: "passes to NAME | NAME shoots". Names are one word here.
"""

from typing import NamedTuple

import numpy as np
import scipy
from jaxtyping import Bool, Float, Int

from alignment.methods.joint.symbols import PAUSE, Text

_BIAS, _PUNCTUATED, _EVIDENCE = -3.5, 4.0, 0.85  # The terms of a split's log odds.
_SMOOTHING, _SHORT_TEXT = 5.0, 3.0


class Edges(NamedTuple):
    """How much each word, and each word with its inner neighbour, raises the odds of an edge."""

    words: Float[np.ndarray, " V"]
    pairs: Int[np.ndarray, " P"]  # Sorted codes, from `_codes`.
    paired: Float[np.ndarray, " P"]

    @classmethod
    def learn(
        cls, words: Int[np.ndarray, " W"], at_edge: Bool[np.ndarray, " W"], size: int
    ) -> "Edges":
        """Learns from the words of a `Text` whether an edge follows."""
        real = words != PAUSE
        pairs, ids = np.unique(_codes(words, size)[real], return_inverse=True)
        words, at_edge = words[real], at_edge[real]

        def share(keys: np.ndarray, prior: np.ndarray) -> np.ndarray:
            edges, seen = (np.bincount(keys, counted, len(prior)) for counted in (at_edge, None))
            return (edges + _SMOOTHING * prior) / (seen + _SMOOTHING)

        base_rate = (at_edge.sum() + 1) / (len(at_edge) + 2)
        alone = share(words, np.full(size, base_rate))
        paired = share(ids, alone[pairs % size])
        return cls(
            words=_log_odds(alone) - _log_odds(base_rate),
            pairs=np.append(pairs, size**2).astype(np.int32),
            paired=_log_odds(np.append(paired, base_rate)) - _log_odds(base_rate),
        )

    def odds(self, words: Int[np.ndarray, " W"]) -> Float[np.ndarray, " W"]:
        """Returns the evidence for an edge after each word."""
        codes = _codes(words, len(self.words))
        places = np.searchsorted(self.pairs, codes)  # The last pair is past all that can occur.
        return np.where(self.pairs[places] == codes, self.paired[places], self.words[words])


class Splits(NamedTuple):
    """What ends a clause, and what begins one, which is what ends the text read backward."""

    ends: Edges
    starts: Edges

    @classmethod
    def learn(cls, text: Text, size: int) -> "Splits":
        """A text too short to show where clauses end is split more freely."""
        words, first = text
        ends = Edges.learn(words, np.roll(first | (words == PAUSE), -1), size)
        bonus = np.float32(_SHORT_TEXT * text.brevity)
        ends = ends._replace(words=ends.words + bonus, paired=ends.paired + bonus)
        return cls(ends, Edges.learn(words[::-1], first[::-1], size))

    def probabilities(self, text: Text, learned: bool) -> Float[np.ndarray, " W"]:
        """Returns the probability of a split before each word. Unless `learned`, by marks."""
        words, first = text
        evidence = np.roll(self.ends.odds(words), 1) + self.starts.odds(words[::-1])[::-1]
        return scipy.special.expit(_BIAS + _PUNCTUATED * first + _EVIDENCE * learned * evidence)


def _codes(words: Int[np.ndarray, " W"], size: int) -> Int[np.ndarray, " W"]:
    return np.roll(words, 1) * size + words


def _log_odds(probability: np.ndarray) -> np.ndarray:
    return scipy.special.logit(probability).astype(np.float32)
