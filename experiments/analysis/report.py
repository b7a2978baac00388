"""Gathers the sections of a report. The template escapes all that users wrote."""

import collections
import logging
from collections.abc import Mapping, Sequence
from numbers import Real
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import numpy as np
from etils import epath
from flax import traverse_util

from experiments.analysis import plots
from experiments.analysis.inspection import as_json, describe_run
from experiments.analysis.ranking import rank_sweep, ranking_table
from experiments.analysis.scores import ScoreTable
from experiments.analysis.tables import format_interval
from experiments.datasets.catalog import describe_dataset
from experiments.errors import UsageError, mistakes
from experiments.formatting import format_value
from experiments.registry import flatten
from experiments.runs.curves import curves
from experiments.runs.failures import FAILED, read_failure
from experiments.runs.folder import Run, is_run
from experiments.runs.loading import load_run
from experiments.runs.logs import best_first
from experiments.runs.scores import read_scores
from experiments.storage.files import Location, write_text
from experiments.sweeps.folder import Sweep, find_results, is_sweep
from experiments.sweeps.results import find_objective, ranked_step, without_seed
from experiments.systems.base import Review, Scores

_LOG = logging.getLogger(__name__)
_EXHIBITS, _ROWS, _SETTINGS = 4, 200, 50


class _Request(NamedTuple):
    """What to show of each run."""

    step: int | str | None
    input: Path | None
    encoding: str


def write_report(
    folder: Location,
    output: Location | None = None,
    step: int | str | None = None,
    input: str | Path | None = None,
    encoding: str = "",
) -> epath.Path:
    """Writes the page of a run, a sweep, or a folder of them, and returns its path.

    Args:
        folder: What to report on.
        output: The default is `report.html` in that folder.
        step: As for `load_run`.
        input: A task file, or labels, to take the examples from in place of the validation split.
        encoding: Of that file, if it is not to be detected.
    """
    root, request = epath.Path(folder), _Request(step, Path(input) if input else None, encoding)
    sections = [
        section
        for each in find_results(root)
        for section in (_sweep(each, request) if is_sweep(each) else [_run(each, request)])
    ]
    if input and not any("input" in section for section in sections):
        raise UsageError(f"{folder} has no model to try on {input} yet. Leave out --input.")
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("experiments", "analysis"),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "value": format_value,
        "interval": format_interval,
        "image": plots.as_image,
    }
    page = environment.get_template("report.html").render(title=str(root), sections=sections)
    write_text(path := epath.Path(output or root / "report.html"), page)
    return path


def _run(folder: epath.Path, request: _Request, title: str = "Run") -> dict[str, Any]:
    run = Run(folder)
    section: dict[str, Any] = {
        "title": f"{title} {folder.name or folder}",
        "data": _describe_data(run.config.get("data", {})),
        "curves": curves(run.history()),
        "config": flatten(run.config),
        "launches": [flatten(launch) for launch in run.launches],
    }
    section["failure"] = read_failure(run.folder)
    if not run.checkpoints.steps() and request.step != FAILED:
        return section | {"note": "It has no checkpoint yet."}
    description = describe_run(saved := load_run(folder, request.step))
    section["validation"] = description["validation"]
    section["parameters"] = [{"": k, **v} for k, v in description["parameters"].items()]
    section |= {"note": f"At step {saved.step}.", "learned": _learned(description["learned"])}
    kept = ScoreTable(run.system, [Scores(saved.validation, read_scores(folder, saved.step))])
    section |= {"intervals": kept.intervals(), "caveat": kept.caveat}
    examples = request.input or "validation"
    unavailable: tuple[type[Exception], ...] = (*mistakes(), OSError)
    try:
        review = run.system.review(saved.trained, examples, request.encoding, _EXHIBITS)
    except unavailable as error:
        if request.input:
            raise
        _LOG.warning("The report of %s has no predictions: %s", folder, error)
        return section | {"no_exhibits": str(error)}
    if request.input:
        figures = flatten(review.summary)
        scores = {name: figures[name] for name, _ in run.system.objectives if name in figures}
        section |= {"input": request.input, "scores": scores}
    return section | _predictions(review)


def _predictions(review: Review) -> dict[str, Any]:
    """Returns the exhibits, the table of errors or of the worst examples, and the calibration."""
    rows = review.errors or review.worst
    return {
        "review": review,
        "rows": _filled_columns(rows[:_ROWS]),
        "left_out": len(rows[_ROWS:]),
        "calibration": plots.calibration(review.confidences) if len(review.confidences) else None,
    }


def _filled_columns(rows: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
    nested = map(traverse_util.flatten_dict, as_json(rows))
    rows = [{" ".join(map(str, path)): cell for path, cell in row.items()} for row in nested]
    keys = dict.fromkeys(key for row in rows for key in row)
    filled = [key for key in keys if any(row.get(key) not in (None, []) for row in rows)]
    return [{key: row.get(key) for key in filled} for row in rows]


def _describe_data(data: Any) -> str:
    own = data.get("train") or data.get("utterances")
    return own or ". ".join(filter(None, (name := data.get("name"), describe_dataset(name))))


def _learned(learned: Mapping[str, Any]) -> dict[str, Any]:
    """Sorts what a model has learned into figures of matrices, tables, and notes."""
    parts: dict[str, dict[str, Any]] = collections.defaultdict(dict)
    if grids := {k: v for k, v in learned.items() if np.ndim(v) == 2}:
        parts["figures"][", ".join(grids)] = plots.heatmaps(grids, size=3.6)
    for name, value in learned.items():
        members = list(value.values()) if isinstance(value, Mapping) else []
        if members and all(map(_is_weights, members)):
            parts["tables"][name] = value
        elif members and all(map(_is_record, members)):
            parts["records"][name] = _filled_columns([{"": k, **v} for k, v in value.items()])
        elif members and np.ndim(members[0]) == 2:
            parts["figures"][name] = plots.heatmaps(value, size=2.1, one_scale=True)
        elif members and _is_weights(value):
            parts["weights"][name] = value
        elif np.ndim(value) < 2:
            parts["notes"] |= {k: v for k, v in flatten({name: value}).items() if v != []}
    return parts


def _is_weights(value: Any) -> bool:
    return isinstance(value, Mapping) and all(isinstance(v, Real | None) for v in value.values())


def _is_record(value: Any) -> bool:
    return isinstance(value, Mapping) and not any(isinstance(v, Mapping) for v in value.values())


def _sweep(folder: epath.Path, request: _Request) -> list[dict[str, Any]]:
    """Returns the sweep's section, and then that of its best setting's first seed."""
    stored = Sweep(folder)
    summary = rank_sweep(stored)
    metric, results = summary["metric"], {each["trial"]: each for each in summary["trials"]}
    ranked = [row for row in summary["ranking"] if row["seeds"]]
    trials = {name: _trial(stored, result, metric) for name, result in results.items()}
    section = {
        **summary,
        "title": f"Sweep {folder.name or folder}",
        "ranking": ranking_table(summary | {"ranking": summary["ranking"][:_SETTINGS]}),
        "settings": len(summary["ranking"]),
        "scores_by_trial": {name: trial.score for name, trial in trials.items()},
    }

    settings = {
        _label(place, row["setting"]): [trials[name] for name in row["trials"]]
        for place, row in enumerate(ranked, start=1)
    }
    unranked = [row for row in summary["ranking"] if not (row["seeds"] or row["failed"])]
    others = [trials[name] for row in unranked for name in row["trials"] if trials[name].history]
    if settings or others:
        section["curves"] = plots.sweep_curves(settings, others, f"validation.{metric}")
    scored = [trial for trial in trials.values() if trial.score is not None]
    values = {f: {t.setting[f] for t in scored if f in t.setting} for f in stored.swept}
    if varied := [field for field, distinct in values.items() if len(distinct) > 1]:
        section["hyperparameters"] = plots.hyperparameters(scored, varied, metric)
    if not ranked:
        return [section]

    best = folder / next(name for name in ranked[0]["trials"] if results[name]["validation"])
    if request.step is None and stored.rank == "best":
        request = request._replace(step=_best_saved_step(stored, Run(best)))
    return [section, _run(best, request, "The best setting:")]


def _trial(sweep: Sweep, result: Mapping[str, Any], metric: str) -> plots.Trial:
    """A pruned trial has the score that it was judged by."""
    is_pruned, validation, history = result["status"] == "pruned", result["validation"], []
    if is_run(folder := sweep.folder / result["trial"]):
        history = (run := Run(folder)).history()
        if is_pruned and (step := ranked_step(sweep, run, result["step"])):
            validation = run.validation(step)
    return plots.Trial(without_seed(result["point"]), history, validation.get(metric), is_pruned)


def _best_saved_step(sweep: Sweep, run: Run) -> int | None:
    rows = best_first(run.history(), find_objective(sweep.base["system"], sweep.metric))
    saved = run.checkpoints.steps()
    return next((row["step"] for row in rows if row["step"] in saved), None)


def _label(place: int, setting: Mapping[str, Any]) -> str:
    """Names a setting by its rank, and by its fields too if a legend has room for them."""
    fields = [f"{name}={format_value(value)[-40:]}" for name, value in setting.items()]
    return "\n".join([f"rank {place}", *(fields if len(fields) <= 2 else [])])
