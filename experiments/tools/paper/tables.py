"""The paper's tables as Markdown, with our figures beside the published ones."""

import statistics
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import numpy as np

from experiments.tools.paper.cells import Table
from experiments.tools.paper.rows import Row, select
from experiments.tools.paper.scores import Scores
from spatial import Task, Vocabulary, value_iteration
from spatial.data.encoding import encode_worlds
from spatial.evaluation.metrics import policy_quality
from spatial.text.tokens import tokenize

# Janner, Narasimhan and Barzilay's Tables 1 and 3. We have no copy of their Tables 2 and 4.
_TABLE_1 = {"local": "1566 / 399", "global": "1071 / 272"}
_TABLE_3 = {
    "uvfa_pos": {"local": "1.30 / 0.48 / 4.96", "global": "1.04 / 0.52 / 5.39"},
    "uvfa_text": {"local": "3.23 / 0.57 / 4.97", "global": "1.90 / 0.62 / 5.31"},
    "cnn_lstm": {"local": "0.42 / 0.86 / 4.08", "global": "0.43 / 0.83 / 4.18"},
    "no_gradient": {"local": "0.25 / 0.94 / 2.39", "global": "0.61 / 0.87 / 5.15"},
    "value_map": {"local": "0.25 / 0.94 / 2.34", "global": "0.41 / 0.89 / 3.81"},
}
_VALUE_METHODS = ("reward", "supervised")
_FEW = 5  # The first or the last moves of a sequence.


def data_statistics(data_sets: Mapping[str, Mapping[str, Sequence[Task]]]) -> Table:
    """Table 1. The paper's training set is our training and validation tasks together."""
    table = []
    for name, splits in data_sets.items():
        tasks = [task for split in splits.values() for task in split]
        lengths = [len(tokenize(task.instruction)) for task in tasks]
        table.append(
            {"Data": name}
            | {split.capitalize(): len(each) for split, each in splits.items()}
            | {
                "Test maps": len({task.map for task in splits["test"]}),
                "Words": len(Vocabulary.from_tasks(tasks).words),
                "Mean length": f"{statistics.fmean(lengths):.1f}",
                "Paper: train / test": _TABLE_1.get(name, ""),
            }
        )
    return table


def from_reward(rows: Sequence[Row]) -> Table:
    """Table 2, with the mean return of the last training episodes that were logged."""

    def last_return(row: Row) -> float:
        return statistics.fmean(run.history()[-1]["train.return"] for run in row.runs)

    return [
        {"Data": row.place["subset"]} | _results(row) | {"Return": f"{last_return(row):.2f}"}
        for row in select(rows, variants=True, data="puddleworld", method="reward")
    ]


def supervised(rows: Sequence[Row]) -> Table:
    """Table 3."""
    return [
        {"Data": row.place["subset"]}
        | _results(row)
        | {
            "Rescaled quality": _rescaled_quality(row).estimate(2),
            "Paper": _TABLE_3.get(row.place["model"], {}).get(row.place["subset"], ""),
        }
        for row in select(rows, variants=True, data="puddleworld", method="supervised")
    ]


def blocks(rows: Sequence[Row]) -> Table:
    """Table 4."""
    return [
        {"Learning": method} | _results(row) | {"Accuracy": row.scores["accuracy"].estimate(2)}
        for method in _VALUE_METHODS
        for row in select(rows, variants=True, data="blocks", method=method)
    ]


def learning_curve(rows: Sequence[Row]) -> Table:
    """The points of Figure 8."""
    return [
        {"Learning": row.place["method"], "Tasks": row.place["limit"]} | _results(row)
        for row in select(rows, data="puddleworld", subset="local", limit=None)
        if row.place["limit"]
    ]


def comparisons(rows: Sequence[Row]) -> Table:
    """The value map against each other model of the paper."""
    return [
        {
            "Data": "blocks" if ours.place["data"] == "blocks" else ours.place["subset"],
            "Learning": ours.place["method"],
            "Against": other.name,
            "Policy quality": ours.scores["policy_quality"].less(other.scores["policy_quality"], 2),
            "Distance": ours.scores["distance"].less(other.scores["distance"], 2),
            "Distance cut by": f"{1 - _distance(ours) / _distance(other):.0%}",
        }
        for ours in select(rows, model="value_map")
        for other in select(rows, variants=False, **ours.place | {"model": None})
        if other is not ours
    ]


def error_by_step(rows: Sequence[Row]) -> Table:
    """The ends of Figure 9d: the value map's MSE on the first moves of a sequence, and the last."""
    table = []
    for row in select(rows, data="blocks", model="value_map"):
        steps = np.array([task.step for task in row.tasks])
        final = {t.map: t.step for t in sorted(row.tasks, key=lambda task: task.step or 0)}
        ends = np.array([final[task.map] for task in row.tasks])
        first, last = (row.scores["mse"].where(far < _FEW) for far in (steps, ends - steps))
        table.append(
            {
                "Learning": row.place["method"],
                f"First {_FEW} moves": first.estimate(),
                f"Last {_FEW}": last.estimate(),
                "Difference": last.less(first),
            }
        )
    return table


def _results(row: Row) -> dict[str, Any]:
    scores = row.scores
    return {
        "Model": row.name,
        "Seeds": len(row.runs),
        "Epochs": row.config.train.epochs,
        "MSE": scores["mse"].estimate(2),
        "Policy quality": scores["policy_quality"].estimate(2),
        "Distance": scores["distance"].estimate(2),
        "Distance by seed": scores["distance"].by_seed(2),
        "Last quarter": _last_quarter(row),
    }


def _distance(row: Row) -> float:
    return float(row.scores["distance"].values.mean())


def _last_quarter(row: Row) -> str:
    """Returns how the validation policy quality and distance changed, to show if it is level."""
    changes, start = [], 0.75 * row.config.train.epochs
    for history in (run.history() for run in row.runs):
        before, after = min(history, key=lambda logged: abs(logged["step"] - start)), history[-1]
        if before is after or "validation.distance" not in after:
            return ""
        names = ("validation.policy_quality", "validation.distance")
        changes.append([after[name] - before[name] for name in names])
    return " / ".join(f"{change:+.2f}" for change in np.mean(changes, axis=0))


def _rescaled_quality(row: Row) -> Scores:
    """Returns the policy quality of maps that are scaled to vary as much as the true ones."""
    worlds = encode_worlds(row.tasks)
    true = np.asarray(jax.vmap(value_iteration)(worlds))

    def quality(values: np.ndarray) -> Any:
        wanted, given = (each.std(axis=(1, 2), keepdims=True) for each in (true, values))
        return _policy_qualities(worlds, values * wanted / np.maximum(given, 1e-6), true)

    maps = (np.array([each.values for each in agent.predict(row.tasks)]) for agent in row.agents)
    return Scores(np.array([*map(quality, maps)], float), row.tasks)


_policy_qualities = jax.jit(jax.vmap(policy_quality))
