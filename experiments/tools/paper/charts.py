"""The paper's charts. One whose runs are missing is `None`."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from rapidfuzz import process
from rapidfuzz.distance import Levenshtein

from experiments.analysis.statistics import Sample, mean_interval
from experiments.runs.curves import COLOURS, by_step, draw_band, draw_seeds, panels
from experiments.tools.paper.agents import contenders
from experiments.tools.paper.rows import Row, published_tasks, select
from spatial.models import MODELS
from spatial.text.tokens import tokenize

_NEIGHBOURS = 5
_CLAIMED_QUALITY = 0.9


def similar_instructions(rows: Sequence[Row]) -> Figure | None:
    """Figure 4: how far apart the goals of like instructions are."""
    if not (found := select(rows, data="puddleworld", limit=None, slip=None, once=None)):
        return None
    splits, split = published_tasks("puddleworld"), str(found[0].setting.examples)
    known, held_out = splits["train"] + splits["validation"] * (split == "test"), splits[split]
    ours, theirs = ([tokenize(task.instruction) for task in tasks] for tasks in (held_out, known))
    edits = process.cdist(ours, theirs, scorer=Levenshtein.distance) / [[len(w)] for w in ours]
    nearest = np.argsort(edits, axis=1, kind="stable")[:, :_NEIGHBOURS]
    goals, known_goals = (np.array([task.goal for task in tasks]) for tasks in (held_out, known))
    apart = np.abs(goals[:, None] - known_goals[nearest]).sum(axis=-1)

    figure, (axes,) = panels(
        [f"Each instruction's {_NEIGHBOURS} nearest in training"], 1, (5.2, 3.4)
    )
    *_, image = axes.hist2d(
        np.take_along_axis(edits, nearest, axis=1).clip(max=1).ravel(),
        apart.ravel(),
        bins=(np.arange(12) / 10 - 0.05, np.arange(apart.max() + 2) - 0.5),
        cmap="Blues",
    )
    figure.colorbar(image, label="pairs")
    axes.set(xlabel="word edits / length", ylabel="distance between the goals")
    axes.set_yticks(range(0, apart.max() + 1, 3))
    return figure


def reward_curves(rows: Sequence[Row]) -> Figure | None:
    """Figure 5: the return of the training episodes, with the range of the seeds."""
    subsets = {
        subset: found
        for subset in ("local", "global")
        if (found := select(rows, data="puddleworld", method="reward", subset=subset))
    }
    if not subsets:
        return None
    figure, both = panels(list(subsets), len(subsets), (4.2, 3.0))
    for axes, found in zip(both, subsets.values(), strict=True):
        axes.axhline(0, color="black", linewidth=0.5)
        for row in found:
            model = str(row.place.model)
            colour = COLOURS[list(MODELS).index(model) % len(COLOURS)]
            returns = by_step((run.history() for run in row.setting.runs), "train.return")
            draw_seeds(axes, returns, color=colour, label=model)
        axes.set(xlabel="epoch", ylabel="discounted return", xscale="log")
        axes.legend(frameon=False, loc="lower right")
    return figure


def learning_curve(rows: Sequence[Row]) -> Figure | None:
    """Figure 8: the value map on local instructions, with intervals."""
    found = select(rows, data="puddleworld", subset="local", model="value_map", limit=None)
    if not any(row.place.limit for row in found):
        return None
    metrics = {"policy_quality": "Policy quality", "mse": "MSE"}
    figure, both = panels(list(metrics.values()), 2, (4.2, 3.0))
    for axes, metric in zip(both, metrics, strict=True):
        for colour, method in zip(COLOURS, ("supervised", "reward"), strict=False):
            sized = {row.size: row for row in select(found, method=method, limit=None)}
            points = {size: sized[size].setting.scores.sample(metric) for size in sorted(sized)}
            _band(axes, points, method, colour)
        sizes = sorted({row.size for row in found})
        axes.set(xlabel="training tasks", xscale="log")
        axes.set_xticks(sizes, map(str, sizes))
        axes.set_xticks([], minor=True)
    both[0].axhline(_CLAIMED_QUALITY, color="black", linewidth=0.5, linestyle="--")
    both[0].legend(frameon=False, loc="lower right")
    return figure


def error_by_step(rows: Sequence[Row]) -> Figure | None:
    """Figure 9d: the value map's MSE on blocks, by a move's place in its sequence."""
    if not (found := select(rows, data="blocks", model="value_map")):
        return None
    figure, both = panels([str(row.place.method) for row in found], len(found), (4.2, 3.0))
    for axes, row in zip(both, found, strict=True):
        by_move = row.setting.scores.by(lambda move: move["step"])
        points = {step: by_move[step].sample("mse") for step in sorted(by_move)}
        _band(axes, points, "value_map", COLOURS[0])
        axes.set(xlabel="moves made before this one", ylabel="MSE", xticks=list(points)[::3])
        axes.set_ylim(bottom=0)
    return figure


def accuracy_by_episodes(rows: Sequence[Row]) -> Figure | None:
    """Validation accuracy in training against the episodes played, with the range of the seeds."""
    found = [row for place in contenders("puddleworld") for row in select(rows, place)]
    if not (found := [r for r in found if r.setting.config.data.hold_out and r.episodes()]):
        return None
    figure, (axes,) = panels(["Puddle World, on validation maps"], 1, (8.4, 3.6))
    for row in found:
        seeds = by_step((run.history() for run in row.setting.runs), "validation.accuracy")
        model, once = str(row.place.model), bool(row.place.once)
        colour = COLOURS[("planner", "goal_map", "value_map").index(model)]
        label = model + ", other sizes" * bool(row.base) + ", one episode a task" * once
        style = {"color": colour, "linestyle": "--" if row.base else "-", "marker": "o" * once}
        # Where the episodes are spent, later steps go on at the same place.
        places = [row.episodes(int(step)) for step in seeds]
        mean, *ends = ([f(each) for each in seeds.values()] for f in (np.mean, np.min, np.max))
        draw_band(axes, places, mean, ends, label=label, **style)
    axes.set(xlabel="episodes played", ylabel="accuracy", xscale="log", ylim=(0, 1))
    figure.legend(frameon=False, loc="outside right center", fontsize=8)
    return figure


def _band(axes: Axes, points: Mapping[int, Sample], label: str, colour: str) -> None:
    """Draws the mean at each point, and its interval where it has one."""
    if not points:
        return
    samples = points.values()
    ends = np.transpose([mean_interval(each) or (np.nan, np.nan) for each in samples])
    draw_band(axes, [*points], [each.mean for each in samples], ends, color=colour, label=label)
