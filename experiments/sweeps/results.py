"""A sweep's results: a row for each trial."""

import functools
import logging
from typing import Any

from experiments.errors import UsageError
from experiments.formatting import format_csv
from experiments.runs.folder import Run
from experiments.runs.logs import METRICS, best_first
from experiments.storage.files import write_text
from experiments.sweeps.folder import RESULTS, Sweep, Trial
from experiments.sweeps.space import Point
from experiments.systems import SYSTEM
from experiments.systems.base import Objective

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


def write_results(sweep: Sweep) -> None:
    """Writes `results.csv`, with a row for each trial."""
    results = [trial_result(sweep, trial) for trial in sweep.trials]
    metrics = [objective.metric for objective in SYSTEM.find(sweep.base["system"]).objectives]
    rows = [result | result["point"] | result["validation"] for result in results]
    header = ["trial", "status", "step", *sweep.swept, *metrics, "message"]
    header += ["ranked_step"] * (sweep.rank == "best")
    write_text(sweep.folder / RESULTS, format_csv(rows, header))
