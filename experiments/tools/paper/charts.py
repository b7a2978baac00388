"""The paper's charts. One whose runs are missing is `None`."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from rapidfuzz import process
from rapidfuzz.distance import Levenshtein

from experiments.analysis.statistics import Sample, mean_interval
from experiments.runs.curves import COLOURS, panels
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
    """Figure 5: the return of the training episodes, with a line for each seed."""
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
            for seed, history in enumerate(run.history() for run in row.setting.runs):
                steps, returns = ([at[key] for at in history] for key in ("step", "train.return"))
                axes.plot(steps, returns, color=colour, label=None if seed else model)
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
        by_step = row.setting.scores.by(lambda move: move["step"])
        points = {step: by_step[step].sample("mse") for step in sorted(by_step)}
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
        histories = [run.history() for run in row.setting.runs]
        by_step = [{at["step"]: at["validation.accuracy"] for at in each} for each in histories]
        steps = sorted(set(by_step[0]).intersection(*by_step))
        episodes, seeds = [*map(row.episodes, steps)], [[s[at] for at in steps] for s in by_step]
        model, once = str(row.place.model), bool(row.place.once)
        colour = COLOURS[("planner", "goal_map", "value_map").index(model)]
        label = model + ", other sizes" * bool(row.base) + ", one episode a task" * once
        style = ("--" if row.base else "-") + "o" * once
        axes.plot(episodes, np.mean(seeds, axis=0), style, color=colour, label=label, ms=3)
        axes.fill_between(episodes, np.min(seeds, 0), np.max(seeds, 0), fc=colour, alpha=0.2)
    axes.set(xlabel="episodes played", ylabel="accuracy", xscale="log", ylim=(0, 1))
    figure.legend(frameon=False, loc="outside right center", fontsize=8)
    return figure


def _band(axes: Axes, points: Mapping[int, Sample], label: str, colour: str) -> None:
    """Draws the mean at each point, and its interval where it has one."""
    if not points:
        return
    samples = points.values()
    axes.plot([*points], [each.mean for each in samples], "o-", color=colour, label=label, ms=3)
    low, high = np.transpose([mean_interval(each) or (np.nan, np.nan) for each in samples])
    axes.fill_between([*points], low, high, color=colour, alpha=0.2, linewidth=0)
