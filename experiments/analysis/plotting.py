"""Draws runs and sweeps for a column of a paper."""

import io
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import matplotlib as mpl
from etils import epath
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from experiments.analysis.finding import find_settings
from experiments.analysis.plots import place_values
from experiments.errors import UsageError
from experiments.registry import flatten
from experiments.runs.curves import History, by_step, draw_seeds, is_wide, panels, style_of
from experiments.runs.folder import Run
from experiments.storage.files import Location, write_bytes

_LOG = logging.getLogger(__name__)
_COLUMN = (3.3, 2.3)  # Inches. A column of a two-column paper is about that wide.
_INSIDE = 4  # A legend with more entries goes below the axes.
_FORMATS = ("pdf", "svg", "png")


def plot(
    *folders: Location,
    metric: str | None = None,
    names: Sequence[str] | None = None,
    against: str | None = None,
) -> Figure:
    """Returns a figure with a line for each setting: the mean over its seeds, within their range.

    Args:
        *folders: Runs and sweeps. Runs that differ only in `seed` are one setting.
        metric: Any logged one, such as `accuracy` or `train.loss`. The default is the system's.
        names: For the legend, one for each setting or for each folder.
        against: A config field. The metric at each finished run's last step is drawn against that
            field, in place of its curve against the step.

    Raises:
        UsageError: If a setting has not logged that metric, or lacks that field.
    """
    if not folders:
        raise UsageError("Give at least one run or sweep to plot.")
    ignored = [against] if against else []
    paths = [epath.Path(folder) for folder in folders]
    settings, _ = find_settings(paths, names, ignored, only_finished=bool(against))
    histories = [[run.history() for run in runs] for _, runs in settings]
    key = _find_key(metric or settings[0][1][0].system.objective().metric, histories[0])

    figure, (axes,) = panels([""], 1, _COLUMN)
    places = place_values(axes, _values(settings, against)) if against else {}
    drawn: list[float] = []
    for number, ((name, runs), seeds) in enumerate(zip(settings, histories, strict=True)):
        points = _by_field(runs, seeds, key, against, places) if against else by_step(seeds, key)
        if not points:
            raise UsageError(f"{name} has logged no {key}. Choose another --metric.")
        if not against and len({len(each) for each in points.values()}) > 1:
            _LOG.warning("Some seeds of %s stop early, so its later steps are of fewer.", name)
        draw_seeds(axes, points, label=name, **style_of(number))
        drawn += [value for values in points.values() for value in values]
    if key.startswith("train.") and is_wide(drawn):
        axes.set_yscale("log")
    _label(axes, against or "step", key.replace(".", " ", 1).replace("_", " "))
    if len(settings) > 1 or names:
        _add_legend(figure, axes, [name for name, _ in settings])
    return figure


def check_format(path: Path) -> str:
    """Returns the format that a file's name asks for."""
    if (form := path.suffix.lower().removeprefix(".")) not in _FORMATS:
        raise UsageError(f"{path} must end in .pdf, .svg or .png.")
    return form


def save_figure(figure: Figure, path: Path) -> None:
    """Writes a PDF, an SVG or a PNG. Fonts are TrueType, since publishers refuse Type 3."""
    with mpl.rc_context({"pdf.fonttype": 42}):
        figure.savefig(contents := io.BytesIO(), format=check_format(path), dpi=300)
    write_bytes(path, contents.getvalue())


def _find_key(metric: str, seeds: Sequence[History]) -> str:
    logged = dict.fromkeys(key for seed in seeds for row in seed for key in row if key != "step")
    for key in (metric, f"validation.{metric}", f"train.{metric}"):
        if key in logged:
            return key
    choices = f"Choose one of: {', '.join(logged)}." if logged else "Train it further first."
    raise UsageError(f"No metric {metric!r} has been logged. {choices}")


def _values(settings: Sequence[tuple[str, list[Run]]], field: str) -> list[Any]:
    runs = [run for _, seeds in settings for run in seeds]
    if lacking := [run for run in runs if field not in flatten(run.config)]:
        raise UsageError(f"{lacking[0].folder} has no field {field}. Give a swept one.")
    return [flatten(run.config)[field] for run in runs]


def _by_field(
    runs: Sequence[Run], seeds: Sequence[History], key: str, field: str, places: dict[Any, float]
) -> dict[float, list[float]]:
    points: dict[float, list[float]] = {}
    for run, history in zip(runs, seeds, strict=True):
        if history and key in history[-1]:
            points.setdefault(places[flatten(run.config)[field]], []).append(history[-1][key])
    return points


def _label(axes: Axes, across: str, up: str) -> None:
    axes.set_xlabel(across, fontsize=8, parse_math=False)
    axes.set_ylabel(up, fontsize=8, parse_math=False)


def _add_legend(figure: Figure, axes: Axes, names: list[str]) -> None:
    """Names are given outright, since Matplotlib hides a label that begins with an underscore."""
    look: dict[str, Any] = {"frameon": False, "fontsize": 7, "handlelength": 2.5}
    if len(names) <= _INSIDE and max(map(len, names)) < 25:
        legend = axes.legend(axes.get_lines(), names, **look)
    else:
        legend = figure.legend(axes.get_lines(), names, loc="outside lower center", **look)
        figure.set_figheight(_COLUMN[1] + 0.15 * len(names))
    for text in legend.get_texts():
        text.set_parse_math(False)
