"""Stops poor settings early.

A rung is a fraction of a trial's length. Trials pause there until all have arrived, so what is
pruned depends on the metrics alone, and not on which job ran first or on an interruption.
"""

import collections
import json
import logging
import math
import statistics
from collections.abc import Mapping, Sequence
from fractions import Fraction

from experiments.errors import UsageError
from experiments.runs.failures import write_failure
from experiments.sweeps.folder import Sweep, Trial
from experiments.sweeps.results import find_objective, ranked_step, without_seed
from experiments.systems import SYSTEM

_LOG = logging.getLogger(__name__)
_REDUCTION = 3
_RUNGS = {
    "none": (),
    "median": (Fraction(1, 4), Fraction(1, 2), Fraction(3, 4)),
    "halving": (Fraction(1, _REDUCTION**2), Fraction(1, _REDUCTION)),
}


def choose_pruner(sweep: Sweep, method: str | None) -> None:
    """Sets the sweep's pruner, if it can be used. `None` keeps the one that it has."""
    if (method := method or sweep.pruner) not in _RUNGS:
        raise UsageError(f"There is no pruner {method!r}. Choose one of: {', '.join(_RUNGS)}.")
    if method != "none" and not SYSTEM.find(system := sweep.base["system"]).length_field:
        raise UsageError(
            f"A step of the {system} system is a stage, whose score does not foretell the "
            "last one's. Leave out --prune."
        )
    if method != sweep.pruner:
        sweep.pruner, sweep.rungs_passed = method, {}


def next_stop(sweep: Sweep, trial: Trial) -> int:
    """Returns the step that the trial may train to: its next rung, or its last step."""
    steps = [*_rung_steps(sweep, trial), trial.outline.length]
    return steps[sweep.rungs_passed.get(trial.name, 0)]


def is_at_rung(sweep: Sweep, trial: Trial) -> bool:
    """Returns whether the trial is waiting to be judged."""
    return trial.status() == "pending" and trial.step() >= next_stop(sweep, trial)


def judge_rung(sweep: Sweep, trials: Sequence[Trial]) -> bool:
    """Prunes or promotes the `trials` at the lowest rung, once all are there. Returns whether."""
    pending = [trial for trial in trials if trial.status() == "pending"]
    rung = min((sweep.rungs_passed.get(trial.name, 0) for trial in pending), default=0)
    judged = [trial for trial in pending if sweep.rungs_passed.get(trial.name, 0) == rung]
    if not judged or not all(is_at_rung(sweep, trial) for trial in judged):
        return False

    objective = find_objective(sweep.base["system"], sweep.metric)
    scores = _scores_at(sweep, rung, objective.metric)
    losses = {setting: objective.loss({objective.metric: x}) for setting, x in scores.items()}
    # A seed that joins later must follow the others, or its setting's mean would be biased.
    beyond = (t for t in sweep.trials if t.status() == "finished" or _has_passed(sweep, t, rung))
    poor = find_poor(sweep.pruner, losses) - {_setting(sweep, trial) for trial in beyond}
    pruned = [trial for trial in judged if _setting(sweep, trial) in poor]
    for trial in pruned:
        score = f"{objective.metric} {scores[_setting(sweep, trial)]:.4g}"
        message = f"At step {next_stop(sweep, trial)}, its setting had {score}."
        write_failure(trial.folder, "pruned", message)
    for trial in judged:
        sweep.rungs_passed[trial.name] = rung + 1
    _LOG.info("Pruned %d of %d trials at rung %d.", len(pruned), len(judged), rung + 1)
    return True


def find_poor(method: str, losses: Mapping[str, float]) -> set[str]:
    """Returns the settings to stop, given every setting's loss at one rung. Ties go on together.

    An infinite loss never goes on, unless no setting has a better one.
    """
    ranked = sorted(losses.values())
    if not ranked or ranked[0] == math.inf:
        return set()
    third = max(1, round(len(ranked) / _REDUCTION))
    bar = statistics.median(ranked) if method == "median" else ranked[third - 1]
    return {setting for setting, loss in losses.items() if loss > bar or loss == math.inf}


def _rung_steps(sweep: Sweep, trial: Trial) -> list[int]:
    """Returns each rung's step. A very short trial has fewer, and none is at the last step."""
    length = trial.outline.length
    return sorted({math.ceil(fraction * length) for fraction in _RUNGS[sweep.pruner]} - {length})


def _has_passed(sweep: Sweep, trial: Trial, rung: int) -> bool:
    return sweep.rungs_passed.get(trial.name, 0) > rung + (trial.status() == "pruned")


def _setting(sweep: Sweep, trial: Trial) -> str:
    return json.dumps(without_seed(sweep.point(trial)))


def _scores_at(sweep: Sweep, rung: int, metric: str) -> dict[str, float]:
    """Returns each setting's mean over the seeds that have reached the rung."""
    scores = collections.defaultdict(list)
    for trial in sweep.trials:
        steps = _rung_steps(sweep, trial)
        if rung < len(steps) and steps[rung] <= trial.step():
            if (step := ranked_step(sweep, trial.run, steps[rung])) is None:
                continue
            if not (validation := trial.run.validation(step)):
                raise UsageError("--prune needs validation data. Give some, or use --prune=none.")
            scores[_setting(sweep, trial)].append(validation[metric])
    return {setting: statistics.fmean(values) for setting, values in scores.items()}
