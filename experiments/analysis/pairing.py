"""Scores runs on the same examples, and on the same resamples of them."""

import collections
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from experiments.analysis.statistics import Sample, draw_clusters
from experiments.errors import UsageError
from experiments.registry import flatten
from experiments.runs.folder import Run
from experiments.systems.base import System

Record = Mapping[str, Any]

# Where a record has these, they tell two examples with one id apart.
_QUESTION = ("instruction", "text", "goal", "goals", "gold")
_REMEDY = "Score all runs on one file with --input=FILE, or on a split that they share."


class Scored(NamedTuple):
    """A run at one step, with its metrics, and its records by id and repeat of that id."""

    run: Run
    step: int
    metrics: dict[str, float]
    records: Mapping[tuple[str, int], Record]


def score_run(run: Run, step: int | str | None, examples: str | Path, encoding: str) -> Scored:
    """Scores a run on a split or on a file. A record without an id is known by its place."""
    trained = run.load(step)
    try:
        scores = run.system.score(trained, examples, encoding)
    except UsageError as error:
        raise UsageError(f"{run.folder}: {error}") from None
    records, repeats = {}, collections.Counter[str]()
    for place, record in enumerate(scores.examples):
        name = str(record.get("id", place))
        records[name, repeats[name]] = record
        repeats[name] += 1
    summary = flatten(scores.summary)
    metrics = {name: float(summary[name]) for name, _ in run.system.objectives if name in summary}
    return Scored(run, trained.step, metrics, records)


def require_paired(first: Scored, other: Scored) -> None:
    """Raises `UsageError` unless both were scored on the same examples, in any order."""
    problem = f"{first.run.folder} and {other.run.folder} cannot be paired"
    if unshared := first.records.keys() ^ other.records.keys():
        raise UsageError(
            f"{problem}: only one of them has {len(unshared)} of the examples, such as "
            f"{min(unshared)[0]!r}. {_REMEDY}"
        )
    for key, ours in first.records.items():
        for field in (first.run.system.cluster, *_QUESTION):
            if ours.get(field) != other.records[key].get(field):
                raise UsageError(f"{problem}: example {key[0]!r} has another {field}. {_REMEDY}")


class Bootstrap:
    """Resamples whole clusters of examples. With only one cluster, it resamples its examples.

    Attributes:
        unit: What is resampled: the system's `cluster`, or `example`.
        clusters: The keys of the examples in each.
    """

    def __init__(self, system: type[System], records: Mapping[tuple[str, int], Record]) -> None:
        clusters = collections.defaultdict(list)
        for key, record in records.items():
            name = record.get(system.cluster)
            clusters[key if name is None else json.dumps(name, default=str)].append(key)
        is_named = len(clusters) > 1 and any(isinstance(name, str) for name in clusters)
        self.unit = system.cluster if is_named and system.cluster != "id" else "example"
        self.clusters = list(clusters.values()) if is_named else [[key] for key in records]
        self._system = system

    def samples(self, seeds: Sequence[Scored]) -> dict[str, Sample]:
        """Returns each metric of a setting. One that its records do not give has no clusters."""
        resampled, samples = [self._resample(seed) for seed in seeds], {}
        for metric in seeds[0].metrics:
            values = np.array([seed.metrics.get(metric, np.nan) for seed in seeds])
            drawn = np.array([each.get(metric, [np.nan]) for each in resampled])
            clusters = len(self.clusters) if np.isfinite(drawn).all() else 0
            samples[metric] = Sample(values, drawn, clusters)
        return samples

    def _resample(self, seed: Scored) -> dict[str, Float[np.ndarray, "B"]]:
        if len(self.clusters) < 2:
            return {}
        clusters = [[seed.records[key] for key in keys] for keys in self.clusters]
        draws, repeats = np.unique(draw_clusters(len(clusters)), axis=0, return_inverse=True)
        rows = [
            self._system.summarize([record for index in draw for record in clusters[index]])
            for draw in draws.tolist()
        ]
        return {name: np.array([row[name] for row in rows])[repeats.ravel()] for name in rows[0]}
