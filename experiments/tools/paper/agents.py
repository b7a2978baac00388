"""The agents' tables as data: which rows, which columns, and which published figures."""

import collections
import statistics
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from experiments.tools.paper import columns
from experiments.tools.paper.columns import FEW, SURE, by_seed, change, mean, own, peer
from experiments.tools.paper.placing import describe
from experiments.tools.paper.rows import Cells, Column, Place, Row, Table, published_tasks, select
from spatial import Vocabulary
from spatial.text.tokens import tokenize

# Janner, Narasimhan and Barzilay's Tables 1 and 3. We have no copy of their Tables 2 and 4.
_TABLE_1 = {"local": "1566 / 399", "global": "1071 / 272"}
_TABLE_3: dict[Any, dict[Any, str]] = {
    "uvfa_pos": {"local": "1.30 / 0.48 / 4.96", "global": "1.04 / 0.52 / 5.39"},
    "uvfa_text": {"local": "3.23 / 0.57 / 4.97", "global": "1.90 / 0.62 / 5.31"},
    "cnn_lstm": {"local": "0.42 / 0.86 / 4.08", "global": "0.43 / 0.83 / 4.18"},
    "no_gradient": {"local": "0.25 / 0.94 / 2.39", "global": "0.61 / 0.87 / 5.15"},
    "value_map": {"local": "0.25 / 0.94 / 2.34", "global": "0.41 / 0.89 / 3.81"},
}


def contenders(data: str) -> list[Place]:
    """Returns the places of the planners, and of the paper's network by each learner."""
    place = Place(data=data, subset="combined", once=None)
    return [
        place._replace(model="value_map", method="reward"),
        place._replace(model="goal_map", variant=None),
        place._replace(model="planner"),
    ]


def _data_statistics(rows: Sequence[Row]) -> Cells:
    """The paper's training set is our training and validation tasks together."""
    subsets = [("puddleworld", "local"), ("puddleworld", "global"), ("blocks", "combined")]
    used, table = {row.place.data for row in rows}, []
    for data, subset in (each for each in subsets if each[0] in used):
        splits = published_tasks(data, subset)
        tasks = [task for split in splits.values() for task in split]
        lengths = [len(tokenize(task.instruction)) for task in tasks]
        table.append(
            {
                "Data": subset if data == "puddleworld" else data,
                **{split.capitalize(): len(each) for split, each in splits.items()},
                "Test maps": len({task.map for task in splits["test"]}),
                "Words": len(Vocabulary.from_tasks(tasks).words),
                "Mean length": f"{statistics.fmean(lengths):.1f}",
                "Paper: train / test": _TABLE_1.get(subset, ""),
            }
        )
    return table


def _routes(rows: Sequence[Row]) -> Cells:
    """The protocol averages the folds by their size. Each seed is one of every fold's."""
    by_setting = collections.defaultdict(list)
    for row in select(rows, model="follower", blind=None):
        by_setting[row.place.blind, row.place.data, row.name].append(row)
    table = []
    for (_, data, name), folds in sorted(by_setting.items()):
        cells = {"Data": data, "Model": name}
        for title, prefix in (("Sentences", ""), ("Paragraphs", "paragraph_")):
            by_fold = [own(row).summaries for row in folds]
            sizes = [seeds[0][f"{prefix}count"] for seeds in by_fold]
            shares = [
                [each[f"{prefix}accuracy"] for each in seed] for seed in zip(*by_fold, strict=False)
            ]
            means = np.average(shares, axis=1, weights=sizes)
            cells[title] = f"{means.mean():.3f}"
            cells[f"{title} by seed"] = ", ".join(f"{each:.3f}" for each in means)
            by_map = zip(folds, np.mean(shares, axis=0), strict=True)
            cells[f"{title} by map"] = ", ".join(f"{r.place.fold} {x:.3f}" for r, x in by_map)
        table.append(cells)
    return table


def _distance_cut(row: Row) -> str:
    """Returns the share of a row's distance that the value map does without."""
    ours, theirs = (
        own(each).sample("distance") for each in (row.peer(model="value_map") or row, row)
    )
    return f"{1 - ours.mean / theirs.mean:.0%}"


_PLANNER = Place(model="planner", method="belief")
_ABLATED = _PLANNER._replace(data="puddleworld", subset="combined", variant=None)
_LABELLED = Place(data="puddleworld", subset="combined", method="goals")

_SETTING: dict[str, Column] = {
    "Data": lambda row: row.place.data,
    "Learning": lambda row: f"{row.place.method}, once" if row.place.once else row.place.method,
    "Model": lambda row: row.name,
}
_BY_SUBSET: dict[str, Column] = {
    **_SETTING,
    "Data": lambda row: row.place.subset if row.place.data == "puddleworld" else row.place.data,
}
_VALUES: dict[str, Column] = {
    **_BY_SUBSET,
    "Seeds": lambda row: len(row.setting.runs),
    "Epochs": lambda row: row.setting.config.train.epochs,
    "MSE": mean("mse", digits=2),
    "Policy quality": mean("policy_quality", digits=2),
    "Distance": mean("distance", digits=2),
    "Distance by seed": by_seed("distance", digits=2),
    "Last quarter": columns.last_quarter,
}
_GOALS = {
    "Accuracy": mean("accuracy"),
    "By seed": by_seed("accuracy"),
    "Distance": mean("distance", digits=2),
}
_ABLATION: dict[str, Column] = {
    "Starting from": lambda row: (row.base or row).name,
    "Change": lambda row: describe(row.changes) or "None",
    "Goals found": columns.last_logged("train.found", ".1%"),
    **_GOALS,
    "Change in accuracy": change("accuracy"),
}

TABLES: dict[str, Callable[[Sequence[Row]], Cells]] = {
    "Table 1: the data": _data_statistics,
    "Table 2: learning from reward": Table(
        [Place(data="puddleworld", method="reward", variant=None)],
        {**_VALUES, "Return": columns.last_logged("train.return", ".2f")},
        blind="value_map",
    ),
    "Table 3: supervised": Table(
        [Place(data="puddleworld", method="supervised", variant=None)],
        {
            **_VALUES,
            "Rescaled quality": mean("policy_quality", of=columns.rescaled, digits=2),
            "Paper": lambda row: (
                ""
                if row.place.blind
                else _TABLE_3.get(row.place.model, {}).get(row.place.subset, "")
            ),
        },
        blind="value_map",
    ),
    "Table 4: blocks": Table(
        [Place(data="blocks", method=method, variant=None) for method in ("reward", "supervised")],
        {**_VALUES, "Accuracy": mean("accuracy", digits=2)},
        blind="value_map",
    ),
    "The value map minus each other model": Table(
        [Place()],
        {
            **_BY_SUBSET,
            "Policy quality": change(
                "policy_quality", of=peer(model="value_map"), minus=own, digits=2
            ),
            "Distance": change("distance", of=peer(model="value_map"), minus=own, digits=2),
            "Distance cut by": _distance_cut,
        },
        keep=lambda row: row.place.model != "value_map" and row.peer(model="value_map"),
    ),
    "Fewer training tasks": Table(
        [Place(data="puddleworld", subset="local", limit=None)],
        {"Tasks": lambda row: row.place.limit or "All", **_VALUES},
        keep=lambda row: row.place.limit,
        blind="value_map",
    ),
    "Early and late moves": Table(
        [Place(data="blocks", model="value_map")],
        {
            **_SETTING,
            f"First {FEW} moves": mean("mse", of=columns.first_moves),
            f"Last {FEW}": mean("mse", of=columns.last_moves),
            "Difference": change("mse", of=columns.last_moves, minus=columns.first_moves),
        },
    ),
    "The planner": Table(
        [_PLANNER],
        {
            "Tasks": lambda row: f"{row.place.data}, {row.part}{', blind' * bool(row.place.blind)}",
            "Accuracy": mean("accuracy", of=columns.in_group),
            "By seed": by_seed("accuracy", of=columns.in_group),
            "Distance": mean("distance", of=columns.in_group, digits=2),
            "Success": mean("success", of=columns.in_group, digits=2),
            "Policy quality": mean("policy_quality", of=columns.in_group, digits=2),
            "MSE": mean("mse", of=columns.in_group, digits=2),
        },
        parts=lambda row: dict.fromkeys(str(task.group) for task in row.tasks),
        blind="planner",
    ),
    "Agents on equal terms": Table(
        [*contenders("puddleworld"), *contenders("blocks")],
        {
            **_SETTING,
            "Episodes": lambda row: f"{row.episodes():,}",
            **_GOALS,
            "Accuracy minus the planner's": change(
                "accuracy", minus=peer(model="planner", method="belief", once=False)
            ),
        },
        blind="planner",
    ),
    "Ablations of one episode for each instruction": Table(
        [_ABLATED._replace(once=True)], _ABLATION, blind="planner"
    ),
    "Ablations of the planner": Table([_ABLATED], _ABLATION, blind="planner"),
    "With a typo in each instruction": Table(
        [_ABLATED],
        {
            **_SETTING,
            "Accuracy": mean("accuracy", of=columns.mistyped),
            "By seed": by_seed("accuracy", of=columns.mistyped),
            "Change from clean text": change("accuracy", of=columns.mistyped, minus=own),
            "Change from respelling": change(
                "accuracy", of=columns.mistyped, minus=columns.mistyped_base
            ),
        },
        keep=lambda row: not row.base or row.changes.get("text.respell") is False,
        blind="planner",
    ),
    "The planner's calibration": Table(
        [_PLANNER],
        {
            **_SETTING,
            "Mean probability": mean("accuracy", of=columns.claimed(float), digits=2),
            "Calibration error": by_seed("calibration_error", digits=2),
            f"Share over {SURE}": mean(
                "accuracy", of=columns.claimed(lambda p: p > SURE), digits=2
            ),
            "Their accuracy": mean("accuracy", of=columns.sure),
        },
    ),
    "Slips": Table(
        [Place(slip=None)],
        {
            **_SETTING,
            "Slip": lambda row: row.place.slip,
            **_GOALS,
            "Change in accuracy": change("accuracy", minus=peer(slip=0)),
        },
        keep=lambda row: row.place.slip,
        blind="planner",
    ),
    "Open language": Table(
        [
            _LABELLED._replace(model="open_planner", variant=None),
            _LABELLED._replace(model="planner"),
        ],
        {
            **_SETTING,
            **_GOALS,
            "Change in accuracy": change("accuracy", minus=peer(model="open_planner")),
            "Accuracy on `fresh`": mean("accuracy", of=columns.on("fresh")),
            "Accuracy on `everyday`": mean("accuracy", of=columns.on("everyday")),
        },
        blind="planner",
    ),
    "Following routes": _routes,
}

_ERRORS = ("mean_error", "median_error", "source_accuracy", "source_error")
MOVERS = Table(
    [Place("blocks", limit=None, variant=None)],
    {
        **_SETTING,
        **{f"`{metric}`": mean(metric) for metric in _ERRORS},
        "`mean_error` by seed": by_seed("mean_error", digits=2),
    },
    blind="mover",
)
