"""Scores of tasks as samples of seeds and of maps, for intervals and paired tests."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from experiments.analysis.statistics import Interval, Sample, draw_clusters
from experiments.tools.paper import cells
from spatial import Task


class Scores(NamedTuple):
    """One metric of one setting."""

    values: Float[np.ndarray, "K N"]  # For each seed and task.
    tasks: Sequence[Task]
    bounds: Interval = cells.UNBOUNDED
    counted: Any = True  # Which of the values count. It broadcasts against them.

    def where(self, counted: Any) -> "Scores":
        """Returns the scores of some tasks. A map that has none of them is not drawn."""
        return self._replace(counted=counted)

    @property
    def sample(self) -> Sample:
        """The mean of each seed, on all maps and on each draw of them."""
        names, index = np.unique([str(task.map) for task in self.tasks], return_inverse=True)
        weights = np.broadcast_to(self.counted, self.values.shape)
        on_map = np.eye(len(names))[index]
        totals, counts = (self.values * weights) @ on_map, weights @ on_map
        means = totals.sum(axis=1) / counts.sum(axis=1)
        present = counts.any(axis=0)
        draws = np.flatnonzero(present)[draw_clusters(int(present.sum()))]
        drawn = np.maximum(counts[:, draws].sum(axis=2), 1)
        return Sample(means, totals[:, draws].sum(axis=2) / drawn, int(present.sum()), self.bounds)

    def estimate(self, digits: int = 3) -> str:
        return cells.estimate(self.sample, self.bounds, digits)

    def less(self, baseline: "Scores", digits: int = 3) -> str:
        """Returns the difference from `baseline`, which has the same maps, with its paired test."""
        return cells.lead(baseline.sample, self.sample, self.bounds, digits)

    def by_seed(self, digits: int = 3) -> str:
        return ", ".join(f"{mean:.{digits}f}" for mean in self.sample.values)
