"""A sweep's results: a row for each trial, and a ranking of its settings over seeds."""

import collections
import functools
import json
import logging
import math
import statistics
from collections.abc import Sequence
from typing import Any

import scipy

from experiments.errors import UsageError
from experiments.files import write_text
from experiments.formatting import format_csv
from experiments.runs.folder import Run
from experiments.runs.logs import METRICS
from experiments.sweeps.folder import RESULTS, Sweep, Trial
from experiments.sweeps.space import Point
from experiments.systems import SYSTEM
from experiments.systems.base import Objective

_ANY = (-math.inf, math.inf)
_warn_once = functools.cache(logging.getLogger(__name__).warning)


def find_objective(system: str, metric: str | None) -> Objective:
    """Returns the validation metric of that name, or else the system's own."""
    known = {objective.metric: objective for objective in SYSTEM.find(system).objectives}
    if metric is not None and metric not in known:
        raise UsageError(f"There is no metric {metric!r}. Choose one of: {', '.join(known)}.")
    return known[metric or SYSTEM.find(system).objective().metric]


def ranked_step(sweep: Sweep, run: Run, until: int) -> int | None:
    """Returns the last or the best step, as the sweep ranks, that a run logged up to `until`."""
    rows = [row for row in run.history() if row["step"] <= until][::-1]
    if sweep.rank == "best":
        rows = best_first(rows, find_objective(sweep.base["system"], sweep.metric)) or rows
    return rows[0]["step"] if rows else None


def best_first(history: Sequence[dict[str, Any]], objective: Objective) -> list[dict[str, Any]]:
    """Returns the logged steps that have the metric, from its best value to its worst."""
    key = f"validation.{objective.metric}"
    rows = [row for row in history if math.isfinite(row.get(key, math.nan))]
    return sorted(rows, key=lambda row: (row[key] * (-1) ** objective.maximize, -row["step"]))


def without_seed(point: Point) -> Point:
    """Returns the setting that a trial shares with its other seeds."""
    return {name: value for name, value in point.items() if name != "seed"}


def trial_result(sweep: Sweep, trial: Trial) -> dict[str, Any]:
    """Returns a trial's `status`, its `point`, and its `validation` metrics if it finished."""
    status = trial.status()
    is_finished, length = status == "finished", trial.outline.length
    message = "" if is_finished else (trial.failure() or {}).get("message", "")
    ranked = ranked_step(sweep, trial.run, length) if is_finished else None
    if is_finished and length not in (row["step"] for row in trial.run.history()):
        message = f"It is unranked: {METRICS} is missing or short. Restore it, or delete the trial."
        _warn_once(f"{trial.folder}: {message}")
        ranked = None
    return {
        "trial": trial.name,
        "status": status,
        "step": trial.step(),
        "point": sweep.point(trial),
        "ranked_step": ranked,
        "validation": trial.run.validation(ranked) if ranked else {},
        "message": message,
    }


def rank(
    results: Sequence[dict[str, Any]], objective: Objective, bounds: tuple[float, float] = _ANY
) -> list[dict[str, Any]]:
    """Returns each setting with its mean over seeds and a 95% interval (Student's t), best first.

    One with a seed that failed, or whose metric is not finite, comes after those with none, since
    its mean leaves that seed out. Pruned ones follow, those that lasted longest first.
    """
    settings = collections.defaultdict(list)
    for result in results:
        settings[json.dumps(without_seed(result["point"]))].append(result)
    rows = []
    for setting, seeds in settings.items():
        scores = [seed["validation"][objective.metric] for seed in seeds if seed["validation"]]
        values = [*filter(math.isfinite, scores)]
        stopped = sum(seed["status"] in ("diverged", "crashed") for seed in seeds)
        rows.append(
            {
                "setting": json.loads(setting),
                "mean": statistics.fmean(values) if values else None,
                "interval": _interval(values, bounds) if len(values) > 1 else None,
                "seeds": len(values),
                "failed": stopped + len(scores) - len(values),
                "pruned_at": max(
                    (seed["step"] for seed in seeds if seed["status"] == "pruned"), default=None
                ),
                "trials": [seed["trial"] for seed in seeds],
            }
        )

    def place(row: dict[str, Any]) -> tuple[float, ...]:
        if row["mean"] is None:
            return 2, -(row["pruned_at"] or 0)
        return row["failed"] > 0, -row["mean"] if objective.maximize else row["mean"]

    return sorted(rows, key=place)


def summarize(sweep: Sweep) -> dict[str, Any]:
    """Returns the `metric`, the `ranking` by it, and the result of each of the `trials`."""
    objective = find_objective(sweep.base["system"], sweep.metric)
    results = [trial_result(sweep, trial) for trial in sweep.trials]
    bounds = SYSTEM.find(sweep.base["system"]).bounds.get(objective.metric, _ANY)
    ranking = rank(results, objective, bounds)
    return {"metric": objective.metric, "rank": sweep.rank, "ranking": ranking, "trials": results}


def write_results(sweep: Sweep) -> dict[str, Any]:
    """Writes `results.csv`, with a row for each trial, and returns the summary."""
    summary = summarize(sweep)
    metrics = [objective.metric for objective in SYSTEM.find(sweep.base["system"]).objectives]
    rows = [result | result["point"] | result["validation"] for result in summary["trials"]]
    header = ["trial", "status", "step", *sweep.swept, *metrics, "message"]
    header += ["ranked_step"] * (sweep.rank == "best")
    write_text(sweep.folder / RESULTS, format_csv(rows, header))
    return summary


def ranking_table(summary: dict[str, Any]) -> list[list[Any]]:
    """Returns the ranking as a header and rows."""
    ranking = summary["ranking"]
    fields = list(dict.fromkeys(field for row in ranking for field in row["setting"]))
    metric = "best " * (summary["rank"] == "best") + summary["metric"]
    pruned = ["pruned at"] * any(row["pruned_at"] for row in ranking)
    return [
        ["rank", *fields, metric, "95% interval", "seeds", "failed", *pruned, "trials"],
        *(
            [
                place,
                *(row["setting"].get(field) for field in fields),
                row["mean"],
                row["interval"] and "{:.4g} to {:.4g}".format(*row["interval"]),
                row["seeds"],
                row["failed"],
                *[row["pruned_at"]] * len(pruned),
                " ".join(name.removeprefix("trial-") for name in row["trials"]),
            ]
            for place, row in enumerate(ranking, start=1)
        ),
    ]


def _interval(values: Sequence[float], bounds: tuple[float, float]) -> tuple[float, float]:
    error = statistics.stdev(values) / math.sqrt(len(values))
    half = float(scipy.special.stdtrit(len(values) - 1, 0.975)) * error
    mean = statistics.fmean(values)
    return max(mean - half, bounds[0]), min(mean + half, bounds[1])
