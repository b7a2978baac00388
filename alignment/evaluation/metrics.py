"""Precision, recall and F1 of alignments, at the utterance and at the fragment level."""

import re
from collections.abc import Hashable, Iterable, Mapping
from typing import NamedTuple

from alignment.corpus.corpus import Corpus
from alignment.corpus.records import Alignment, clock

LEVELS = ("utterance", "fragment")


class Counts(NamedTuple):
    """Numbers of pairs: (utterance, event) at one level, and (word, event) at the other."""

    correct: int
    predicted: int
    gold: int

    def ratios(self) -> dict[str, float]:
        """Returns the `precision`, `recall` and `f1`. A ratio of nothing to nothing is 0."""
        return {
            "precision": self.correct / max(self.predicted, 1),
            "recall": self.correct / max(self.gold, 1),
            "f1": 2 * self.correct / max(self.predicted + self.gold, 1),
        }


def score(
    corpus: Corpus,
    predicted: Iterable[Alignment],
    gold: Iterable[Alignment],
    merge_identical: bool = False,
) -> dict[str, dict[str, float]]:
    """Returns the `precision`, `recall` and `f1` of each level, micro-averaged over `gold`.

    Args:
        corpus: The utterances and the events that the alignments name.
        predicted: An utterance that is missing here is taken to refer to nothing.
        gold: The labelled utterances, those that refer to nothing included.
        merge_identical: Whether events with the same attributes count as one event.
    """
    return summarize(count_pairs(corpus, predicted, gold, merge_identical))


def count_pairs(
    corpus: Corpus,
    predicted: Iterable[Alignment],
    gold: Iterable[Alignment],
    merge_identical: bool = False,
) -> list[dict[str, Counts]]:
    """Returns the counts at each level for each of `gold`. The arguments are those of `score`."""
    utterances = {str(utterance.id): utterance for utterance in corpus.utterances}
    answers = {str(alignment.id): alignment for alignment in predicted}
    identities: dict[Hashable, Hashable] = {
        (clock(event), str(event.id)): frozenset(event.attributes.items())
        for event in (corpus.events if merge_identical else ())
    }

    def pairs(alignment: Alignment) -> tuple[set[Hashable], set[Hashable]]:
        utterance = utterances[str(alignment.id)]
        identity = {e: identities.get((clock(utterance), str(e)), str(e)) for e in alignment.events}
        return set(identity.values()), {
            (word.start(), identity[event])
            for word in re.finditer(r"\w+", utterance.text)
            for start, end, events, _ in alignment.fragments
            if start <= word.start() < end
            for event in events
        }

    return [
        {
            level: Counts(len(ours & theirs), len(ours), len(theirs))
            for level, ours, theirs in zip(
                LEVELS, pairs(answers.get(str(g.id), Alignment(g.id))), pairs(g), strict=True
            )
        }
        for g in gold
    ]


def summarize(counts: Iterable[Mapping[str, Counts]]) -> dict[str, dict[str, float]]:
    """Returns each level's micro-averages."""
    rows = list(counts)
    return {
        level: Counts(*(sum(row[level][i] for row in rows) for i in range(3))).ratios()
        for level in LEVELS
    }
