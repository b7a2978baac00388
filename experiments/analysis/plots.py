"""The report's figures. Users' text in them is never read as mathematics."""

import base64
import io
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy
from matplotlib.axes import Axes
from matplotlib.colors import CenteredNorm
from matplotlib.figure import Figure

from experiments.formatting import format_value
from experiments.runs.curves import COLOURS, History, by_step, draw_seeds, is_wide, panels

_REST = "#b8bec6"
_PRUNED: dict[str, Any] = {"color": "#6e7781", "marker": "x", "ms": 6, "ls": ""}
_BINS = 10  # Those of `calibration_error`.


class Trial(NamedTuple):
    """What a sweep's figures show of a trial."""

    setting: Mapping[str, Any]
    history: History
    score: float | None
    is_pruned: bool


def as_image(figure: Figure) -> str:
    """Returns `figure` as the `src` of an image."""
    contents = io.BytesIO()
    figure.savefig(contents, format="png", dpi=110)
    return f"data:image/png;base64,{base64.b64encode(contents.getvalue()).decode()}"


def sweep_curves(
    ranked: Mapping[str, Sequence[Trial]], others: Sequence[Trial], metric: str
) -> Figure:
    """Draws each setting as a band, the first in colours. A pruned trial ends in a cross."""
    figure, (axes,) = panels([metric], columns=1, size=(11, 3.8))
    ends = []
    for place, (label, trials) in enumerate([*ranked.items(), *(("", [each]) for each in others)]):
        is_named = place < min(len(COLOURS), len(ranked))
        style = {"color": COLOURS[place] if is_named else _REST, "zorder": -place}
        if points := by_step((trial.history for trial in trials), metric):
            draw_seeds(axes, points, label=label * is_named, **style)
        for trial in (each for each in trials if each.is_pruned):
            ends += [(row["step"], row[metric]) for row in trial.history if metric in row][-1:]
    axes.set_xlabel("step", fontsize=8)
    if ends:
        axes.plot(*zip(*ends, strict=True), label="pruned", **_PRUNED)
    if ranked or ends:
        legend = figure.legend(loc="outside right upper", frameon=False, fontsize=8)
        for text in legend.get_texts():
            text.set_parse_math(False)
    return figure


def hyperparameters(trials: Sequence[Trial], fields: Sequence[str], metric: str) -> Figure:
    """Draws the score of each trial against its value of each field."""
    figure, each = panels(fields, columns=min(3, len(fields)), size=(3.7, 2.9))
    for field, axes in zip(fields, each, strict=True):
        own = [trial for trial in trials if field in trial.setting]
        values = [trial.setting[field] for trial in own]
        places = [*map(place_values(axes, values).get, values)]
        points = np.array([places, [trial.score for trial in own]], float)
        is_pruned = np.array([trial.is_pruned for trial in own])
        axes.plot(*points[:, is_pruned], **_PRUNED)
        axes.plot(*points[:, ~is_pruned], "o", color=COLOURS[0], alpha=0.7)
        axes.set_ylabel(metric)
    return figure


def place_values(axes: Axes, values: Sequence[Any]) -> dict[Any, float]:
    """Lays a field's values out across `axes`, and returns where each is."""
    distinct = list(dict.fromkeys(values))
    if are_numbers := all(type(value) in (int, float) for value in distinct):
        places = distinct
        axes.set_xscale("log" if is_wide(distinct) else "linear")
    else:
        places = list(range(len(distinct)))
        axes.set_xlim(-0.5, len(distinct) - 0.5)
    if len(distinct) <= len(COLOURS) or not are_numbers:
        axes.set_xticks(places, [format_value(v)[-24:] for v in distinct], parse_math=False)
        axes.set_xticks([], minor=True)
    return dict(zip(distinct, places, strict=True))


def calibration(confidences: Sequence[tuple[float, bool]]) -> Figure:
    """Draws each bin's accuracy against its mean confidence, and how many answers it holds.

    The bars are Wilson's 95% intervals, which take the answers to be independent.
    """
    confidence, right = np.array(confidences, float).T
    confidence = np.nan_to_num(confidence).clip(0, 1)
    bins = np.minimum((confidence * _BINS).astype(int), _BINS - 1)
    filled, index, counts = np.unique(bins, return_inverse=True, return_counts=True)
    mean, hits = np.bincount(index, confidence) / counts, np.bincount(index, right).astype(int)
    tests = map(scipy.stats.binomtest, hits, counts)
    low, high = np.array([test.proportion_ci(method="wilson") for test in tests]).T

    figure, (reliability, histogram) = panels(["accuracy", "answers"], columns=2, size=(4.2, 3.2))
    reliability.plot([0, 1], [0, 1], "--", color=_REST)
    reliability.vlines(mean, low, high, color=COLOURS[0], alpha=0.35)
    reliability.plot(mean, hits / counts, "o-", color=COLOURS[0], clip_on=False)
    reliability.set_ylim(0, 1)
    bars = histogram.bar((filled + 0.5) / _BINS, counts, 0.92 / _BINS, color=COLOURS[0])
    histogram.bar_label(bars, fontsize=8)
    histogram.locator_params(axis="y", integer=True)
    histogram.margins(y=0.08)
    for axes in (reliability, histogram):
        axes.set_xlim(0, 1)
        axes.set_xlabel("confidence", fontsize=8)
    return figure


def heatmaps(grids: Mapping[str, Any], size: float, one_scale: bool = False) -> Figure:
    """Draws matrices with white at 0."""
    figure, each = panels(list(grids), min(len(grids), round(11 / size)), (size, 0.85 * size))
    matrices = [np.nan_to_num(np.array(grid, float)) for grid in grids.values()]
    for values, axes in zip(matrices, each, strict=True):
        norm = CenteredNorm(halfrange=np.abs(matrices if one_scale else values).max() or 1)
        figure.colorbar(axes.imshow(values, cmap="RdBu_r", norm=norm), ax=axes).ax.tick_params(
            labelsize=7
        )
        axes.set(xticks=[], yticks=[])
        axes.spines[:].set_visible(True)
    return figure
