"""The tables of the models that follow the spatial paper's."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from etils import epath

from experiments.analysis.settings import Setting, group_seeds
from experiments.tools.paper import cells
from experiments.tools.paper.cells import Table
from experiments.tools.paper.rows import Row, published_tasks, select
from experiments.tools.paper.scores import Scores
from experiments.tools.paper.typos import with_typos
from spatial.evaluation.statistics import calibration_error

_SURE = 0.9
_OTHERS = {
    "distance": "Distance",
    "success": "Success",
    "policy_quality": "Policy quality",
    "mse": "MSE",
}


def planner(rows: Sequence[Row]) -> Table:
    """The planner's results, for each group of instructions."""

    def parts(row: Row) -> Iterator[tuple[str, np.ndarray]]:
        names = np.array([f"{row.place['data']}, {task.group}" for task in row.tasks])
        return ((name, names == name) for name in dict.fromkeys(names))

    return [
        {
            "Tasks": name,
            "Accuracy": row.scores["accuracy"].where(chosen).estimate(),
            "By seed": row.scores["accuracy"].where(chosen).by_seed(),
        }
        | {title: row.scores[name].where(chosen).estimate(2) for name, title in _OTHERS.items()}
        for row in select(rows, model="planner", method="belief")
        for name, chosen in parts(row)
    ]


def contenders(rows: Sequence[Row], data: str) -> list[Row]:
    """Returns the planners, and the paper's network by each learner, on all of a data set."""
    place: dict[str, Any] = {"data": data, "subset": "combined", "once": None}
    return [
        *select(rows, **place, model="value_map", method="reward"),
        *select(rows, **place, model="goal_map", variants=True),
        *select(rows, **place, model="planner"),
    ]


def equal_terms(rows: Sequence[Row]) -> Table:
    """Each of the `contenders`, against the planner that learned from reward with no budget."""
    table = []
    for data in ("puddleworld", "blocks"):
        for ours in select(rows, data=data, subset="combined", model="planner", method="belief"):
            table += [
                {
                    "Data": data,
                    "Model": row.name,
                    "Learner": f"`{row.place['method']}`" + ", once" * row.place["once"],
                    "Episodes": f"{row.episodes():,}",
                    **_accuracy(row),
                    "Distance": row.scores["distance"].estimate(2),
                    "Accuracy less the planner's": "" if row is ours else _less(row, ours),
                }
                for row in contenders(rows, data)
            ]
    return table


def ablations(rows: Sequence[Row], once: bool) -> Table:
    """Each variant of the planner, against the earlier row that it differs from least."""
    found = _planners(rows, once)
    return [
        {
            "Row": number,
            "Setting": (
                f"Row {found.index(row.base) + 1} with {row.changes(row.base)}"
                if row.base
                else "The config"
            ),
            "Goals found": f"{np.mean([run.history()[-1]['train.found'] for run in row.runs]):.1%}",
            **_accuracy(row),
            "Less that row's": _less(row, row.base) if row.base else "",
        }
        for number, row in enumerate(found, start=1)
        if len(found) > 1
    ]


def typos(rows: Sequence[Row]) -> Table:
    """The planner with a typo in each instruction, and its ablation that does not respell."""

    def accuracy(row: Row) -> Scores:
        return row.score(with_typos(row.tasks))["accuracy"]

    table = []
    for row in _planners(rows, once=False):
        if row.base and (row.config.text.respell or not row.base.config.text.respell):
            continue
        ours = accuracy(row)
        table.append(
            {
                "Model": row.name,
                "Accuracy": ours.estimate(),
                "By seed": ours.by_seed(),
                "Less its own on clean text": ours.less(row.scores["accuracy"]),
                "Less that with respelling": ours.less(accuracy(row.base)) if row.base else "",
            }
        )
    return table


def calibration(rows: Sequence[Row]) -> Table:
    """How far the probability of the likeliest goal can be trusted."""
    table = []
    for row in select(rows, model="planner", method="belief"):
        right = row.scores["accuracy"]
        top = np.array([[p.top_goals(1)[0][1] for p in a.predict(row.tasks)] for a in row.agents])
        sure = top > _SURE
        errors = map(calibration_error, top, right.values)
        table.append(
            {
                "Data": row.place["data"],
                "Mean probability": right._replace(values=top).estimate(2),
                "Calibration error": ", ".join(f"{error:.2f}" for error in errors),
                f"Share over {_SURE}": right._replace(values=sure * 1.0).estimate(2),
                "Their accuracy": right.where(sure).estimate() if sure.any(axis=1).all() else "",
            }
        )
    return table


def slips(rows: Sequence[Row]) -> Table:
    """Each setting that learned with slips, against the same without."""
    return [
        {
            "Model": row.name,
            "Slip": row.place["slip"],
            **_accuracy(row),
            "Distance": row.scores["distance"].estimate(2),
            "Accuracy less that with no slip": _less(row, steady),
        }
        for row in select(rows, slip=None)
        if row.place["slip"]
        for steady in select(rows, variants=False, **row.place | {"slip": 0})
    ]


def open_language(rows: Sequence[Row], split: str) -> Table:
    """The open planner and its ablations, then the planner with the same labels."""
    place: dict[str, Any] = {"data": "puddleworld", "subset": "combined", "method": "goals"}
    if not (found := select(rows, **place, model="open_planner", variants=True)):
        return []
    fresh = published_tasks("fresh")[split]
    return [
        {"Model": row.name}
        | _accuracy(row)
        | {
            "Less the first row's": "" if row is found[0] else _less(row, found[0]),
            "Accuracy on `fresh`": row.score(fresh)["accuracy"].estimate(),
        }
        for row in [*found, *select(rows, **place, model="planner")]
    ]


def movers(folder: epath.Path, split: str) -> Table:
    """The mover, on the published blocks protocol."""
    table = []
    for runs in group_seeds(list(cells.finished_runs(folder, "blocks"))):
        scores, system, data = (
            Setting("blocks", runs, split).scores,
            runs[0].system,
            runs[0].config.data,
        )
        samples = {metric: scores.sample(metric) for metric in scores.metrics}
        table.append(
            {"Data": "Your files" if data.train else f"`{data.name}`"}
            | {f"`{k}`": cells.estimate(v, system.bounds[k]) for k, v in samples.items()}
            | {"`mean_error` by seed": ", ".join(f"{e:.2f}" for e in samples["mean_error"].values)}
        )
    return table


def _planners(rows: Sequence[Row], once: bool) -> list[Row]:
    place: dict[str, Any] = {
        "data": "puddleworld",
        "subset": "combined",
        "model": "planner",
        "method": "belief",
    }
    return select(rows, variants=True, once=once, **place)


def _accuracy(row: Row) -> dict[str, str]:
    scores = row.scores["accuracy"]
    return {"Accuracy": scores.estimate(), "By seed": scores.by_seed()}


def _less(row: Row, baseline: Row) -> str:
    return row.scores["accuracy"].less(baseline.scores["accuracy"])
