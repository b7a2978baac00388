"""The table of per-example scores, from which every interval and test is computed."""

import collections
import functools
import inspect
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from jaxtyping import Float

from experiments.analysis.statistics import (
    UNBOUNDED,
    Interval,
    Sample,
    count_draws,
    draw_clusters,
    mean_interval,
)
from experiments.registry import flatten
from experiments.systems.base import Scores, System

Record = Mapping[str, Any]
Key = tuple[str, int]  # An example's id, and how many earlier examples have the same.


class ScoreTable:
    """A setting's scores: a record for each seed and example.

    Attributes:
        system: It names the key that clusters the examples, and turns records into metrics.
        uses_seed: As `System.uses_seed` says of the setting.
        summaries: For each seed, its figures over all its examples, by dotted name.
        records: For each seed, its records. One without an id is known by its place.
    """

    def __init__(
        self, system: type[System], seeds: Sequence[Scores], uses_seed: bool = True
    ) -> None:
        self.system, self.uses_seed = system, uses_seed
        self.summaries = [flatten(seed.summary) for seed in seeds]
        self.records = [_by_key(seed.examples) for seed in seeds]

    @property
    def metrics(self) -> list[str]:
        """The system's objectives that it has."""
        return [name for name, _ in self.system.objectives if name in self.summaries[0]]

    @functools.cached_property
    def unit(self) -> str:
        """What is resampled: the system's `cluster` or, short of two of those, each `example`."""
        key = self.system.cluster
        names = {str(record.get(key)) for seed in self.records for record in seed.values()}
        return key if len(names) > 1 and key != "id" else "example"

    @property
    def caveat(self) -> str | None:
        """What a reader of its intervals must know, if they are not over the system's clusters."""
        if (cluster := self.system.cluster) in (self.unit, "id"):
            return None
        return (
            f"The examples do not name two {cluster}s, so they were resampled one by one. "
            f"The result may not hold on another {cluster}."
        )

    def sample(self, metric: str) -> Sample:
        """Returns a metric for the estimator. If the records do not give it, only seeds vary."""
        values = np.array([summary.get(metric, math.nan) for summary in self.summaries], float)
        drawn = self._resampled_means(metric) if self._takes_means else self._resampled_by(metric)
        clusters = len(self._clusters) if drawn.size and np.isfinite(drawn).all() else 0
        bounds = self.system.bounds.get(metric, UNBOUNDED)
        return Sample(values, drawn, clusters, bounds, self.uses_seed)

    def intervals(self) -> dict[str, Interval | None]:
        """Returns the interval of each metric that is known example by example."""
        samples = {metric: self.sample(metric) for metric in self.metrics}
        return {metric: mean_interval(each) for metric, each in samples.items() if each.clusters}

    def summarize(self, records: Sequence[Record]) -> dict[str, float]:
        """Returns the metrics of some records, or none where the system cannot compute them."""
        try:
            return self.system.summarize(records) if records else {}
        except (ArithmeticError, LookupError, TypeError, ValueError):
            return {}

    def where(self, condition: Callable[[Record], bool]) -> "ScoreTable":
        """Returns the table of the records that meet `condition`."""
        return self.with_records([[*filter(condition, seed.values())] for seed in self.records])

    def by(self, key: Callable[[Record], Any]) -> dict[Any, "ScoreTable"]:
        """Returns a table for each value of `key`, in the order in which they first occur."""
        groups: dict[Any, list[list[Record]]] = collections.defaultdict(
            lambda: [[] for _ in self.records]
        )
        for seed, records in enumerate(self.records):
            for record in records.values():
                groups[key(record)][seed].append(record)
        return {value: self.with_records(seeds) for value, seeds in groups.items()}

    def with_records(self, seeds: Iterable[Sequence[Record]]) -> "ScoreTable":
        """Returns a table of the same setting that has these records for each seed."""
        scores = [Scores(self.summarize(each), [*map(dict, each)]) for each in seeds]
        return ScoreTable(self.system, scores, self.uses_seed)

    @functools.cached_property
    def _clusters(self) -> list[list[list[Record]]]:
        """For each cluster, each seed's records. They are sorted, so that two tables pair up."""
        clusters: dict[Key, list[list[Record]]] = collections.defaultdict(
            lambda: [[] for _ in self.records]
        )
        for seed, records in enumerate(self.records):
            for key, record in records.items():
                name = record.get(self.unit) if self.unit == self.system.cluster else None
                clusters[key if name is None else (str(name), -1)][seed].append(record)
        return [clusters[name] for name in sorted(clusters)]

    @property
    def _takes_means(self) -> bool:
        return inspect.getattr_static(self.system, "summarize") is vars(System)["summarize"]

    def _resampled_means(self, metric: str) -> Float[np.ndarray, "K B"]:
        """Gives what `_resampled_by` would, in two matrix products."""
        if len(self._clusters) < 2:
            return np.empty((len(self.records), 0))
        counts = count_draws(len(self._clusters))
        sizes = np.array([[len(seed) for seed in cluster] for cluster in self._clusters])
        try:
            totals = [[math.fsum(r[metric] for r in seed) for seed in c] for c in self._clusters]
        except (LookupError, TypeError, ValueError):
            return np.empty((len(self.records), 0))
        with np.errstate(invalid="ignore"):
            return ((counts @ totals) / (counts @ sizes)).T

    def _resampled_by(self, metric: str) -> Float[np.ndarray, "K B"]:
        return np.array([[row.get(metric, math.nan) for row in seed] for seed in self._resampled])

    @functools.cached_property
    def _resampled(self) -> list[list[dict[str, float]]]:
        """For each seed, its metrics on each of the bootstrap's draws."""
        if len(self._clusters) < 2:
            return [[] for _ in self.records]
        draws = [*map(tuple, draw_clusters(len(self._clusters)).tolist())]

        @functools.cache  # Of a few games, most draws are alike.
        def metrics(seed: int, draw: tuple[int, ...]) -> dict[str, float]:
            return self.summarize([each for index in draw for each in self._clusters[index][seed]])

        return [[metrics(seed, draw) for draw in draws] for seed in range(len(self.records))]


def _by_key(records: Sequence[Record]) -> dict[Key, Record]:
    keyed, repeats = {}, collections.Counter[str]()
    for place, record in enumerate(records):
        name = str(record.get("id", place))
        keyed[name, repeats[name]] = record
        repeats[name] += 1
    return keyed
