"""The paper's tables as Markdown, with our figures beside the published ones."""

import statistics
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from experiments.reports.paper.rows import Row, select
from spatial import Task, Vocabulary
from spatial.evaluation.statistics import bootstrap_over_maps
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
_HEADINGS = {
    "mse": "MSE",
    "policy_quality": "Policy quality",
    "distance": "Distance",
    "accuracy": "Accuracy",
    "success": "Success",
}
_PAPERS_METRICS = ("mse", "policy_quality", "distance")

Table = list[dict[str, Any]]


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
        | {"Paper": _TABLE_3.get(row.place["model"], {}).get(row.place["subset"], "")}
        for row in select(rows, variants=True, data="puddleworld", method="supervised")
    ]


def blocks(rows: Sequence[Row]) -> Table:
    """Table 4."""
    return [
        {"Learning": row.place["method"]} | _results(row, (*_PAPERS_METRICS, "accuracy"))
        for row in select(rows, variants=True, data="blocks")
        if row.place["model"] != "planner"
    ]


def learning_curve(rows: Sequence[Row]) -> Table:
    """The points of Figure 8."""
    return [
        {"Learning": row.place["method"], "Tasks": row.place["limit"]} | _results(row)
        for row in select(rows, data="puddleworld", subset="local", limit=None)
        if row.place["limit"]
    ]


def comparisons(rows: Sequence[Row]) -> Table:
    """The value map against each other model of the paper, paired task by task."""
    table = []
    for ours in select(rows, model="value_map"):
        for other in select(rows):
            if other is ours or other.place | {"model": "value_map"} != ours.place:
                continue
            quality, distance = (
                ours.scores[name].mean(axis=0) - other.scores[name].mean(axis=0)
                for name in ("policy_quality", "distance")
            )
            table.append(
                {
                    "Data": "blocks" if ours.place["data"] == "blocks" else ours.place["subset"],
                    "Learning": ours.place["method"],
                    "Against": f"`{other.place['model']}`",
                    "Policy quality": _with_interval(quality, ours.tasks, "+.2f"),
                    "Distance": _with_interval(distance, ours.tasks, "+.2f"),
                    "Distance cut by": f"{-distance.mean() / other.scores['distance'].mean():.0%}",
                }
            )
    return table


def planner(rows: Sequence[Row]) -> Table:
    """The planner's results, with Puddle World's two kinds of instruction apart."""

    def parts(row: Row) -> Iterator[tuple[str, np.ndarray]]:
        names = np.array(
            [t.group if row.place["data"] != "blocks" else "blocks" for t in row.tasks]
        )
        return ((name, names == name) for name in dict.fromkeys(names))

    return [
        {"Data": name} | _results(row, [*_HEADINGS][::-1], "accuracy", chosen)
        for row in select(rows, variants=True, model="planner")
        for name, chosen in parts(row)
    ]


def markdown(table: Table) -> str:
    """Returns `table`, whose records have the same keys."""
    lines = [list(table[0]), ["---"] * len(table[0]), *(record.values() for record in table)]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def _results(
    row: Row,
    metrics: Sequence[str] = _PAPERS_METRICS,
    by_seed: str = "distance",
    chosen: Any = slice(None),
) -> dict[str, Any]:
    tasks = [row.tasks[index] for index in np.arange(len(row.tasks))[chosen]]
    scores = {name: each[:, chosen] for name, each in row.scores.items()}
    digits = ".3f" if row.place["model"] == "planner" else ".2f"
    return {
        "Model": f"`{row.place['model']}`" + (f" with `{row.variant}`" if row.variant else ""),
        "Seeds": len(row.runs),
        "Epochs": row.config.train.epochs,
        **{_HEADINGS[m]: _with_interval(scores[m].mean(axis=0), tasks, digits) for m in metrics},
        f"{_HEADINGS[by_seed]} by seed": ", ".join(f"{s.mean():{digits}}" for s in scores[by_seed]),
    }


def _with_interval(scores: np.ndarray, tasks: Sequence[Task], digits: str) -> str:
    low, high = bootstrap_over_maps(scores, [task.map for task in tasks])
    return f"{scores.mean():{digits}} ({low:{digits}}, {high:{digits}})"
