"""Gathers the sections of a report. The template escapes all that users wrote."""

import logging
from collections.abc import Mapping
from numbers import Real
from typing import Any

import jinja2
import numpy as np
from etils import epath

from experiments.datasets.catalog import describe_dataset
from experiments.errors import UsageError, mistakes
from experiments.files import Location, write_text
from experiments.registry import flatten
from experiments.reports import plots
from experiments.reports.inspection import describe_run
from experiments.reports.tables import format_value
from experiments.runs.folder import Run, is_run
from experiments.runs.loading import load_run
from experiments.sweeps.folder import Sweep, is_sweep
from experiments.sweeps.results import ranking_table, summarize

_LOG = logging.getLogger(__name__)
_EXHIBITS = 4


def write_report(
    folder: Location, output: Location | None = None, step: int | str | None = None
) -> epath.Path:
    """Writes the page of a run, a sweep, or a folder of them, and returns its path.

    The default is `report.html` in that folder. `step` is as for `load_run`.
    """
    root = epath.Path(folder)
    inside = sorted(root.iterdir()) if root.is_dir() else []
    folders = [root] if _is_result(root) else [path for path in inside if _is_result(path)]
    if not folders:
        raise UsageError(f"{folder} holds no run or sweep. Give a --workdir, or a folder of them.")
    sections = [s for f in folders for s in (_sweep(f, step) if is_sweep(f) else [_run(f, step)])]
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("experiments", "reports"),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"value": format_value, "image": plots.as_image}
    page = environment.get_template("report.html").render(title=str(root), sections=sections)
    write_text(path := epath.Path(output or root / "report.html"), page)
    return path


def _is_result(folder: epath.Path) -> bool:
    return folder.is_dir() and (is_run(folder) or is_sweep(folder))


def _run(folder: epath.Path, step: int | str | None, title: str = "Run") -> dict[str, Any]:
    run = Run(folder)
    section = {
        "title": f"{title} {folder.name or folder}",
        "data": _describe_data(run.config.get("data", {})),
        "curves": plots.curves(run.history()),
        "config": flatten(run.config),
        "launches": [flatten(launch) for launch in run.launches],
    }
    if not run.checkpoints.steps():
        return section | {"note": "It has no checkpoint yet."}
    description = describe_run(saved := load_run(folder, step))
    section |= {key: description[key] for key in ("validation", "parameters")}
    section |= {"note": f"At step {saved.step}.", **_learned(description["learned"])}
    try:
        return section | {"exhibits": run.system.exhibits(run.load(saved.step), _EXHIBITS)}
    except mistakes() as error:
        _LOG.warning("The report of %s has no predictions: %s", folder, error)
        return section | {"no_exhibits": str(error)}


def _describe_data(data: Any) -> str:
    own = data.get("train") or data.get("utterances")
    return own or ". ".join(filter(None, (name := data.get("name"), describe_dataset(name))))


def _learned(learned: Mapping[str, Any]) -> dict[str, Any]:
    """Sorts what a model has learned into figures of matrices, tables of weights, and notes."""
    figures, tables = {}, {}
    notes: dict[str, Any] = {}
    if grids := {k: v for k, v in learned.items() if np.ndim(v) == 2}:
        figures[", ".join(grids)] = plots.heatmaps(grids, size=3.6)
    for name, value in learned.items():
        members = list(value.values()) if isinstance(value, Mapping) else []
        if members and all(map(_is_weights, members)):
            tables[name] = value
        elif members and np.ndim(members[0]) == 2:
            figures[name] = plots.heatmaps(value, size=2.1, one_scale=True)
        elif np.ndim(value) < 2:
            notes |= {k: v for k, v in flatten({name: value}).items() if v != []}
    return {"figures": figures, "tables": tables, "notes": notes}


def _is_weights(value: Any) -> bool:
    return isinstance(value, Mapping) and all(isinstance(v or 0, Real) for v in value.values())


def _sweep(folder: epath.Path, step: int | str | None) -> list[dict[str, Any]]:
    """Returns the sweep's section, and then that of its best setting's first seed."""
    stored = Sweep(folder)
    summary = summarize(stored)
    metric, ranking = summary["metric"], [row for row in summary["ranking"] if row["seeds"]]
    scored = [result for result in summary["trials"] if result["validation"]]
    section = {
        **summary,
        "title": f"Sweep {folder.name or folder}",
        "ranking": ranking_table(summary),
    }
    if not scored:
        return [section]

    histories = {
        _label(place, row["setting"]): [
            Run(folder / name).history() for name in row["trials"] if is_run(folder / name)
        ]
        for place, row in enumerate(ranking, start=1)
    }
    fields = {
        field: [(r["point"][field], r["validation"][metric]) for r in scored if field in r["point"]]
        for field in stored.swept
    }
    varied = {field: pairs for field, pairs in fields.items() if len(dict(pairs)) > 1}
    section["curves"] = plots.sweep_curves(histories, f"validation.{metric}")
    section["hyperparameters"] = plots.hyperparameters(varied, metric) if varied else None
    best = next(r["trial"] for r in scored if r["trial"] in ranking[0]["trials"])
    return [section, _run(folder / best, step, "The best setting:")]


def _label(place: int, setting: Mapping[str, Any]) -> str:
    """Names a setting by its rank, and by its fields too if a legend has room for them."""
    fields = [f"{name}={format_value(value)[-40:]}" for name, value in setting.items()]
    return "\n".join([f"rank {place}", *(fields if len(fields) <= 2 else [])])
