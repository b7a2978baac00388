"""Finds the settings in the folders to compare, and the runs that are each one's seeds."""

import collections
from collections.abc import Sequence
from typing import NamedTuple

from etils import epath

from experiments.config import FREE_FIELDS
from experiments.errors import UsageError
from experiments.files import absolute
from experiments.formatting import format_value
from experiments.registry import fingerprint
from experiments.runs.folder import Run, is_run
from experiments.sweeps.folder import Sweep, is_sweep
from experiments.sweeps.results import without_seed


class Setting(NamedTuple):
    """Runs that differ only in their seed."""

    name: str
    runs: list[Run]


def find_settings(folders: Sequence[epath.Path]) -> tuple[list[Setting], list[dict[str, str]]]:
    """Returns the settings in the order given, and the `trial` and `status` of each left out."""
    for folder in folders:
        if not (is_run(folder) or is_sweep(folder)):
            raise UsageError(f"{folder} holds no run or sweep. Give the --workdir of one.")
    pools = pool_seeds([Run(folder) for folder in folders if not is_sweep(folder)])
    if len(pools) == 1 and not any(map(is_sweep, folders)):  # Then its seeds are what to compare.
        pools = [[run] for run in pools[0]]

    settings, left_out = list[Setting](), list[dict[str, str]]()
    for folder in folders:
        if is_sweep(folder):
            found, unfinished = _of_sweep(Sweep(folder), named=len(folders) > 1)
            settings, left_out = settings + found, left_out + unfinished
        else:
            settings += [
                Setting(f"{folder}" + f" and {len(runs) - 1} more" * (len(runs) > 1), runs)
                for runs in pools
                if runs[0].folder == folder
            ]
    _require_comparable(settings, left_out)
    return settings, left_out


def pool_seeds(runs: Sequence[Run]) -> list[list[Run]]:
    """Groups the seeds of each setting. A seed that comes again starts another group."""
    pools, seen = collections.defaultdict(list), collections.Counter[tuple[str, int]]()
    for run in runs:
        setting = fingerprint(run.config, ("seed", *FREE_FIELDS))
        pools[setting, seen[setting, run.config.seed]].append(run)
        seen[setting, run.config.seed] += 1
    return list(pools.values())


def _of_sweep(sweep: Sweep, named: bool) -> tuple[list[Setting], list[dict[str, str]]]:
    settings: dict[str, Setting] = {}
    left_out = []
    for trial in sweep.trials:
        if (status := trial.status()) != "finished":
            status = "unfinished" if status == "pending" else status
            left_out.append({"trial": str(trial.folder), "status": status})
            continue
        words = [f"{k}={format_value(v)}" for k, v in without_seed(sweep.point(trial)).items()]
        name = " ".join([str(sweep.folder)] * (named or not words) + words)
        setting = settings.setdefault(fingerprint(trial.config, ["seed"]), Setting(name, []))
        setting.runs.append(Run(trial.folder))
    if not settings:
        raise UsageError(
            f"No trial of {sweep.folder} has finished. `groundlab status` shows how far they are."
        )
    return list(settings.values()), left_out


def _require_comparable(settings: Sequence[Setting], left_out: Sequence[object]) -> None:
    runs = [run for setting in settings for run in setting.runs]
    ((folder, count),) = collections.Counter(absolute(run.folder) for run in runs).most_common(1)
    if count > 1:
        raise UsageError(f"{folder} is given twice, by itself or in its sweep. Give it once.")
    if len(settings) < 2:
        raise UsageError(
            f"{settings[0].name} is the only setting{' that has finished' * bool(left_out)}. "
            "Give another run or sweep to compare it with."
        )
    for run in runs:
        if run.config.system != runs[0].config.system:
            raise UsageError(
                f"{runs[0].folder} is of the {runs[0].config.system} system, and {run.folder} of "
                f"the {run.config.system} system. Compare runs of one system."
            )
