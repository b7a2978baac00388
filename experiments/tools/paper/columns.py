"""The columns that tables are made of. Each reads a view of its row's scores."""

import dataclasses
import statistics
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import jax
import numpy as np

from experiments.analysis.scores import ScoreTable
from experiments.analysis.statistics import Sample
from experiments.analysis.tables import format_difference, format_mean
from experiments.tools.paper.rows import Column, Row, published_tasks
from experiments.tools.paper.typos import with_typos
from spatial import Task, value_iteration
from spatial.data.encoding import encode_worlds
from spatial.evaluation.metrics import policy_quality

View = Callable[[Row], ScoreTable | None]  # Where it gives none, the cell is empty.

SURE = 0.9  # A confidence.
FEW = 5  # The first or the last moves of a sequence.


def own(row: Row) -> ScoreTable:
    """Returns the scores that `eval` gives."""
    return row.setting.scores


def base(row: Row) -> ScoreTable | None:
    """Returns those of the row that it is an ablation of."""
    return own(row.base) if row.base else None


def peer(**changes: Any) -> View:
    """Returns the view of the main row whose place differs by `changes`."""
    return lambda row: own(other) if (other := row.peer(**changes)) else None


def mean(*metrics: str, of: View = own, digits: int = 3) -> Column:
    """Returns a column of the mean of `metrics`, or else of the row's part, with its interval."""

    def cell(row: Row) -> str:
        scores = of(row)
        return format_mean(_sample(scores, metrics or [row.part]), digits) if scores else ""

    return cell


def change(*metrics: str, of: View = own, minus: View = base, digits: int = 3) -> Column:
    """Returns a column of one view's mean minus another's, with their paired test."""

    def cell(row: Row) -> str:
        if not (ours := of(row)) or not (theirs := minus(row)) or ours is theirs:
            return ""
        names = metrics or [row.part]
        return format_difference(_sample(theirs, names), _sample(ours, names), digits)

    return cell


def by_seed(metric: str = "", of: Callable[[Row], ScoreTable] = own, digits: int = 3) -> Column:
    """Returns a column of each seed's value."""
    return lambda row: ", ".join(
        f"{summary[metric or row.part]:.{digits}f}" for summary in of(row).summaries
    )


def last_logged(metric: str, spec: str) -> Column:
    """Returns a column of a training metric at the end, as the mean over seeds."""

    def cell(row: Row) -> str:
        last = [run.history()[-1] for run in row.setting.runs]
        return format(statistics.fmean(x[metric] for x in last), spec) if metric in last[0] else ""

    return cell


def last_quarter(row: Row) -> str:
    """Returns how the validation policy quality and distance changed, to show if it is level."""
    changes, start = [], 0.75 * row.setting.config.train.epochs
    for history in (run.history() for run in row.setting.runs):
        before, after = min(history, key=lambda logged: abs(logged["step"] - start)), history[-1]
        if before is after or "validation.distance" not in after:
            return ""
        names = ("validation.policy_quality", "validation.distance")
        changes.append([after[name] - before[name] for name in names])
    return " / ".join(f"{each:+.2f}" for each in np.mean(changes, axis=0))


def in_group(row: Row) -> ScoreTable:
    """Returns the scores of the group of tasks that is the row's part."""
    return own(row).where(lambda task: task["group"] == row.part)


def first_moves(row: Row) -> ScoreTable:
    """Returns the scores of each sequence's first `FEW` moves."""
    return own(row).where(lambda move: move["step"] < FEW)


def last_moves(row: Row) -> ScoreTable:
    """Returns the scores of each sequence's last `FEW` moves."""
    final = {task.map: task.step for task in sorted(row.tasks, key=lambda task: task.step or 0)}
    return own(row).where(lambda move: final[move["map"]] - move["step"] < FEW)


def sure(row: Row) -> ScoreTable | None:
    """Returns the scores where the confidence is over `SURE`, if each seed has such tasks."""
    scores = own(row).where(lambda task: task["confidence"] > SURE)
    return scores if all(scores.records) else None


def claimed(function: Callable[[float], float]) -> View:
    """Returns the view in which each task's accuracy is a function of its confidence."""
    return lambda row: own(row).with_records(
        [{**task, "accuracy": function(task["confidence"])} for task in seed.values()]
        for seed in own(row).records
    )


def first_seed(view: View) -> View:
    """Returns that view's scores with the first seed alone."""
    return lambda row: (
        (scores := view(row)) and scores.with_records([[*scores.records[0].values()]])
    )


def mistyped(row: Row) -> ScoreTable:
    """Returns the scores with a typo in each instruction."""
    tasks = with_typos(row.tasks)
    return _table(row, tasks, (agent.score(tasks) for agent in row.setting.models))


def mistyped_base(row: Row) -> ScoreTable | None:
    """Returns the same of the row that it is an ablation of."""
    return mistyped(row.base) if row.base else None


def on(name: str) -> Callable[[Row], ScoreTable]:
    """Returns the view of the scores on the same split of another data set."""

    def view(row: Row) -> ScoreTable:
        tasks = published_tasks(name)[str(row.setting.examples)]
        return _table(row, tasks, (agent.score(tasks) for agent in row.setting.models))

    return view


def rescaled(row: Row) -> ScoreTable:
    """Returns the policy quality of maps that are scaled to vary as much as the true ones."""
    worlds = encode_worlds(row.tasks)
    true = np.asarray(jax.vmap(value_iteration)(worlds))

    def score(agent: Any) -> dict[str, Any]:
        values = np.array([each.values for each in agent.predict(row.tasks)])
        wanted, given = (each.std(axis=(1, 2), keepdims=True) for each in (true, values))
        scaled = values * wanted / np.maximum(given, 1e-6)
        return {"policy_quality": np.asarray(_policy_qualities(worlds, scaled, true))}

    return _table(row, row.tasks, map(score, row.setting.models))


def _sample(scores: ScoreTable, metrics: Sequence[str]) -> Sample:
    samples = [*map(scores.sample, metrics)]
    return dataclasses.replace(
        samples[0],
        values=np.mean([each.values for each in samples], axis=0),
        resampled=np.mean([each.resampled for each in samples], axis=0),
    )


def _table(row: Row, tasks: Sequence[Task], seeds: Iterable[Mapping[str, Any]]) -> ScoreTable:
    """Each seed gives each of its metrics for every task."""
    return own(row).with_records(
        [
            {"id": task.id, "map": task.map} | {k: float(v[index]) for k, v in seed.items()}
            for index, task in enumerate(tasks)
        ]
        for seed in seeds
    )


_policy_qualities = jax.jit(jax.vmap(policy_quality))
