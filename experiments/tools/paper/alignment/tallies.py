"""Sums each game's counts, from which a metric follows for any draw of games."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from alignment import Alignment, Corpus
from alignment.evaluation.metrics import (
    LEVELS,
    calibration_gaps,
    clause_hits,
    count_pairs,
    judge_confidences,
)
from experiments.analysis.statistics import Sample, draw_clusters


class Ratio(NamedTuple):
    """A metric of G games: the absolute sums of its K parts, over the sum of the totals."""

    parts: Float[np.ndarray, "G K"]
    totals: Float[np.ndarray, " G"]

    def over(self, weights: Float[np.ndarray, "B G"]) -> Float[np.ndarray, " B"]:
        """Returns the metric where each game is taken so many times. Nothing over nothing is 0."""
        return np.abs(weights @ self.parts).sum(axis=1) / np.maximum(weights @ self.totals, 1)


Tally = Mapping[str, Ratio]


def tally(
    corpus: Corpus, predicted: Sequence[Alignment], gold: Sequence[Alignment], merge_identical: bool
) -> Tally:
    """Returns the metrics of `groundlab eval`. `predicted` is in the order of `gold`."""
    game_of = {str(said.id): said.game for said in corpus.utterances}
    games, places = np.unique([game_of[str(label.id)] for label in gold], return_inverse=True)
    members = (places == np.arange(len(games))[:, None]).astype(float)

    def ratio(parts: Sequence[object] | np.ndarray, totals: Sequence[int] | np.ndarray) -> Ratio:
        return Ratio(members @ np.reshape(np.array(parts), (len(gold), -1)), members @ totals)

    counts, ratios = count_pairs(corpus, predicted, gold, merge_identical), {}
    for level in LEVELS:
        correct, found, wanted = np.array([row[level] for row in counts]).T
        ratios[f"{level}.precision"] = ratio(correct, found)
        ratios[f"{level}.recall"] = ratio(correct, wanted)
        ratios[f"{level}.f1"] = ratio(2 * correct, found + wanted)
    hits, judged = [*map(clause_hits, predicted, gold)], [*map(judge_confidences, predicted, gold)]
    gaps = [calibration_gaps([c for c, _ in each], [r for _, r in each]) for each in judged]
    return ratios | {
        "clause_accuracy": ratio([*map(sum, hits)], [*map(len, hits)]),
        "calibration_error": ratio(gaps, [*map(len, judged)]),
    }


def resample(seeds: Sequence[Tally], metrics: Sequence[str]) -> Sample:
    """Returns the mean of `metrics` for each seed, on the games and on draws of whole games."""
    games = len(seeds[0][metrics[0]].totals)
    drawn = [np.bincount(draw, minlength=games) for draw in draw_clusters(games)]
    weights = np.array([np.ones(games), *drawn])
    values = np.mean([[seed[name].over(weights) for seed in seeds] for name in metrics], axis=0)
    return Sample(values[:, 0], values[:, 1:], games)
