"""How far a run or a sweep has come, read from its folder alone."""

from typing import Any

from etils import epath

from experiments.errors import UsageError
from experiments.runs.folder import Run, is_run
from experiments.runs.heartbeat import last_beat
from experiments.runs.logs import best_first, read_history
from experiments.sweeps.folder import Sweep, Trial, is_sweep
from experiments.sweeps.results import find_objective
from experiments.systems.base import Objective


def read_progress(folder: epath.Path) -> dict[str, Any]:
    """Returns the `metric`, a record for each of the `trials`, and the `seconds_left` in all.

    A run counts as one trial. Times are `None` until a chunk has ended to judge them by.
    """
    if is_sweep(folder):
        sweep = Sweep(folder)
        objective = find_objective(sweep.base["system"], sweep.metric)
        trials = [_describe(t, objective) | {"point": sweep.point(t)} for t in sweep.trials]
    elif is_run(folder):
        objective = (run := Run(folder)).system.objective()
        trials = [_describe(Trial(folder, run.config), objective) | {"point": {}}]
    else:
        raise UsageError(
            f"{folder} holds no run or sweep. Give the --workdir of `groundlab train` or `sweep`."
        )
    return {"metric": objective.metric, "trials": trials, "seconds_left": _seconds_left(trials)}


def _describe(trial: Trial, objective: Objective) -> dict[str, Any]:
    history, key = read_history(trial.folder), f"validation.{objective.metric}"
    latest, best = (
        next(iter(rows), {}) for rows in (history[::-1], best_first(history, objective))
    )
    state, step, length = trial.status(), latest.get("step", trial.step()), trial.outline.length
    seconds_left = None
    if state == "pending" and (beat := last_beat(trial.folder)):
        state = "running"
        seconds_left = beat.seconds_per_step and beat.seconds_per_step * (length - step)
    elif state == "pending":
        state = "paused" if step else "waiting"
    return {
        "trial": trial.name,
        "state": state,
        "step": step,
        "length": length,
        "latest": latest.get(key),
        "best": best.get(key),
        "best_step": best.get("step"),
        "seconds_left": seconds_left,
        "message": (trial.failure() or {}).get("message", ""),
    }


def _seconds_left(trials: list[dict[str, Any]]) -> float | None:
    """Assumes that every step that is left goes at the pace of the trials that are running."""
    going = [trial for trial in trials if trial["state"] in ("running", "paused", "waiting")]
    steps = [trial["length"] - trial["step"] for trial in going]
    pace = sum(
        n / t["seconds_left"] for n, t in zip(steps, going, strict=True) if t["seconds_left"]
    )
    return sum(steps) / pace if pace else None
