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
from experiments.reports.tables import format_csv
from experiments.runs.folder import Run
from experiments.runs.logs import METRICS
from experiments.sweeps.folder import RESULTS, Sweep, Trial
from experiments.systems import SYSTEM
from experiments.systems.base import Objective

_warn_once = functools.cache(logging.getLogger(__name__).warning)


def find_objective(system: str, metric: str | None) -> Objective:
    """Returns the validation metric of that name, or else the system's own."""
    known = {objective.metric: objective for objective in SYSTEM.find(system).objectives}
    if metric is not None and metric not in known:
        raise UsageError(f"There is no metric {metric!r}. Choose one of: {', '.join(known)}.")
    return known[metric or SYSTEM.find(system).objective().metric]


def trial_result(sweep: Sweep, trial: Trial) -> dict[str, Any]:
    """Returns a trial's `status`, its `point`, and its last `validation` metrics if it finished."""
    status = trial.status()
    is_finished, length = status == "finished", trial.outline.length
    message = "" if is_finished else (trial.failure() or {}).get("message", "")
    if is_finished and length not in (row["step"] for row in Run(trial.folder).history()):
        message = f"It is unranked: {METRICS} is missing or short. Restore it, or delete the trial."
        _warn_once(f"{trial.folder}: {message}")
    return {
        "trial": trial.name,
        "status": status,
        "step": trial.step(),
        "point": sweep.point(trial),
        "validation": Run(trial.folder).validation(length) if is_finished else {},
        "message": message,
    }


def rank(results: Sequence[dict[str, Any]], objective: Objective) -> list[dict[str, Any]]:
    """Returns each setting with its mean over seeds and a 95% interval (Student's t), best first.

    One with a failed seed comes after those with none, since its mean leaves that seed out.
    """
    settings = collections.defaultdict(list)
    for result in results:
        unseeded = {name: value for name, value in result["point"].items() if name != "seed"}
        settings[json.dumps(unseeded)].append(result)
    rows = []
    for setting, seeds in settings.items():
        values = [seed["validation"][objective.metric] for seed in seeds if seed["validation"]]
        rows.append(
            {
                "setting": json.loads(setting),
                "mean": statistics.fmean(values) if values else None,
                "interval": _interval(values) if len(values) > 1 else None,
                "seeds": len(values),
                "failed": sum(seed["status"] in ("diverged", "crashed") for seed in seeds),
                "trials": [seed["trial"] for seed in seeds],
            }
        )
    sign = -1 if objective.maximize else 1
    return sorted(rows, key=lambda r: (r["mean"] is None, r["failed"] > 0, sign * (r["mean"] or 0)))


def summarize(sweep: Sweep) -> dict[str, Any]:
    """Returns the `metric`, the `ranking` by it, and the result of each of the `trials`."""
    objective = find_objective(sweep.base["system"], sweep.metric)
    results = [trial_result(sweep, trial) for trial in sweep.trials]
    return {"metric": objective.metric, "ranking": rank(results, objective), "trials": results}


def write_results(sweep: Sweep) -> dict[str, Any]:
    """Writes `results.csv`, with a row for each trial, and returns the summary."""
    summary = summarize(sweep)
    metrics = [objective.metric for objective in SYSTEM.find(sweep.base["system"]).objectives]
    rows = [result | result["point"] | result["validation"] for result in summary["trials"]]
    header = ["trial", "status", "step", *sweep.swept, *metrics, "message"]
    write_text(sweep.folder / RESULTS, format_csv(rows, header))
    return summary


def ranking_table(summary: dict[str, Any]) -> list[list[Any]]:
    """Returns the ranking as a header and rows."""
    ranking = summary["ranking"]
    fields = list(dict.fromkeys(field for row in ranking for field in row["setting"]))
    return [
        ["rank", *fields, summary["metric"], "95% interval", "seeds", "failed", "trials"],
        *(
            [
                place,
                *(row["setting"].get(field) for field in fields),
                row["mean"],
                row["interval"] and "{:.4g} to {:.4g}".format(*row["interval"]),
                row["seeds"],
                row["failed"],
                " ".join(name.removeprefix("trial-") for name in row["trials"]),
            ]
            for place, row in enumerate(ranking, start=1)
        ),
    ]


def _interval(values: Sequence[float]) -> tuple[float, float]:
    error = statistics.stdev(values) / math.sqrt(len(values))
    half = float(scipy.special.stdtrit(len(values) - 1, 0.975)) * error
    return statistics.fmean(values) - half, statistics.fmean(values) + half
