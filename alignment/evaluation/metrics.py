"""Precision, recall and F1 of alignments, at the utterance and at the fragment level."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from alignment.corpus.corpus import Corpus
from alignment.corpus.records import Alignment, Id, clock
from alignment.errors import require
from alignment.preprocess.text import Splitter

LEVELS = ("utterance", "fragment")

_BINS = 10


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

    Raises:
        InputError: If a label does not fit an utterance of the corpus.
    """
    texts, gold = {str(each.id): each.text for each in corpus.utterances}, list(gold)
    for name, fragments in gold:
        require(str(name) in texts, f"The corpus has no utterance {name!r}. Check the gold's ids.")
        for start, end, events, _ in fragments:
            require(
                0 <= start <= end <= len(texts[str(name)]) and not isinstance(events, str),
                f"The gold of {name!r} has a fragment from {start} to {end} with the events "
                f"{events!r}. Give characters within its text, and a tuple of ids.",
            )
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

    splitter = Splitter()

    def pairs(alignment: Alignment) -> tuple[set[Hashable], set[Hashable]]:
        utterance = utterances[str(alignment.id)]
        identity = {e: identities.get((clock(utterance), str(e)), str(e)) for e in alignment.events}
        return set(identity.values()), {
            (word.start, identity[event])
            for word in splitter.words(utterance.text)
            for start, end, events, _ in alignment.fragments
            if start <= word.start < end
            for event in events
        }

    return [
        {
            level: Counts(len(found & labelled), len(found), len(labelled))
            for level, found, labelled in zip(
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


def clause_hits(predicted: Alignment, gold: Alignment) -> list[bool]:
    """Returns for each labelled event whether most of its aligned characters are in its labels."""

    def characters(alignment: Alignment, event: Id) -> set[int]:
        fragments = (f for f in alignment.fragments if str(event) in map(str, f.events))
        return {place for fragment in fragments for place in range(fragment.start, fragment.end)}

    pairs = ((characters(predicted, event), characters(gold, event)) for event in gold.events)
    return [2 * len(found & labelled) > len(found) for found, labelled in pairs]


def calibration_error(confidences: Sequence[float], right: Sequence[bool]) -> float:
    """Returns the expected gap between confidence and accuracy, over ten bins of equal width."""
    return float(np.abs(calibration_gaps(confidences, right)).sum() / len(confidences))


def calibration_gaps(confidences: Sequence[float], right: Sequence[bool]) -> np.ndarray:
    """Returns each bin's sum of confidences, less the number in it that are right."""
    bins = (np.multiply(confidences, _BINS)).astype(int).clip(max=_BINS - 1)
    return np.bincount(bins, np.subtract(confidences, right), minlength=_BINS)


def judge_confidences(predicted: Alignment, gold: Alignment) -> list[tuple[float, bool]]:
    """Returns for each event found its best fragment's confidence, and whether it is in `gold`."""
    rated = sorted(
        (f.confidence, str(e))
        for f in predicted.fragments
        if f.confidence is not None
        for e in f.events
    )
    best = {event: confidence for confidence, event in rated}
    return [(confidence, event in map(str, gold.events)) for event, confidence in best.items()]


def score_details(predicted: Iterable[Alignment], gold: Iterable[Alignment]) -> dict[str, float]:
    """Returns the `clause_accuracy` and, if there are confidences, the `calibration_error`.

    The latter is over the (utterance, event) pairs that were found, each at its best fragment's.
    """
    answers, hits, judged = {str(answer.id): answer for answer in predicted}, [], []
    for label in gold:
        answer = answers.get(str(label.id), Alignment(label.id))
        hits += clause_hits(answer, label)
        judged += judge_confidences(answer, label)
    error = {"calibration_error": calibration_error(*zip(*judged, strict=True))} if judged else {}
    return {"clause_accuracy": sum(hits) / max(len(hits), 1), **error}
