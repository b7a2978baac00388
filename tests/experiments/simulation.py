"""Synthetic comparisons whose truth is known. Run it for the table of docs/statistics.md."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from experiments.analysis.statistics import LEVEL, Sample, draw_clusters, paired_test
from experiments.formatting import format_table


class World(NamedTuple):
    """An example is right with a probability whose log odds have normal parts of these sizes."""

    seeds: tuple[int, int]
    clusters: int
    size: int  # Examples in a cluster.
    seed_spread: float = 0.3  # A lucky seed is better everywhere.
    setting_spread: float = 0.0  # A setting suits some clusters, though none on average.
    effect: float = 0.0


def claim_rate(world, repeats):
    """Returns the share of `repeats` comparisons that claim a difference."""
    rng, count = np.random.default_rng(0), world.clusters
    weights = np.array([np.bincount(draw, minlength=count) for draw in draw_clusters(count)]).T

    def sample(seeds, odds):
        odds = odds + rng.normal(0, world.setting_spread, count)
        odds = odds + rng.normal(0, world.seed_spread, (seeds, 1))
        odds = odds + rng.normal(0, 0.3, (seeds, count))
        accuracy = rng.binomial(world.size, expit(odds)) / world.size
        return Sample(accuracy.mean(axis=1), accuracy @ weights / count, count, (0, 1))

    def claims():
        difficulty = rng.normal(1, 1, count)
        pair = map(sample, world.seeds, (difficulty, difficulty + world.effect))
        return paired_test(*pair).p < LEVEL

    return np.mean([claims() for _ in range(repeats)])


if __name__ == "__main__":
    cases = {
        "null": {},
        "steady seeds": {"seed_spread": 0},
        "uneven settings": {"setting_spread": 0.3},
        "power": {"effect": 0.8},
    }
    rows = [
        [seeds, clusters]
        + [f"{claim_rate(World(seeds, clusters, size, **x), 2_000):.1%}" for x in cases.values()]
        for clusters, size in ((50, 8), (5, 80), (2, 200))
        for seeds in ((10, 10), (5, 5), (3, 3), (2, 2), (5, 1), (1, 1))
    ]
    print(format_table([["seeds", "clusters", *cases], *rows]))
