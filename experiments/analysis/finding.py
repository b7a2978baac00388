"""Finds the settings in the runs and sweeps that a user lists, and names them."""

from collections.abc import Collection, Sequence

from etils import epath

from experiments.analysis.settings import group_seeds
from experiments.errors import UsageError
from experiments.formatting import format_value
from experiments.registry import fingerprint
from experiments.runs.folder import Run, is_run
from experiments.sweeps.folder import Sweep, is_sweep

Named = list[tuple[str, list[Run]]]


def find_settings(
    folders: Sequence[epath.Path],
    names: Sequence[str] | None = None,
    ignored: Collection[str] = (),
    only_finished: bool = True,
    part_seeds: bool = False,
) -> tuple[Named, list[dict[str, str]]]:
    """Returns the settings in the order given, and the `trial` and `status` of each left out.

    Args:
        folders: Runs and sweeps.
        names: One for each setting or, failing that, for each folder.
        ignored: Fields in which the runs of a setting may differ, beside `seed`.
        only_finished: Whether to leave out a sweep's other trials, or only those with no run yet.
        part_seeds: Whether each run is a setting, if all are seeds of one config.
    """
    for folder in folders:
        if not (is_run(folder) or is_sweep(folder)):
            raise UsageError(f"{folder} holds no run or sweep. Give the --workdir of one.")
    lone = [Run(folder) for folder in folders if not is_sweep(folder)]
    groups = _group(lone, ignored)
    is_each_named = names is not None and len(names) == len(folders) != len(groups)
    if len(lone) == len(folders) and (is_each_named or (part_seeds and len(groups) == 1)):
        groups = [[run] for run in lone]

    found, left_out = list[tuple[int, list[str], list[Run]]](), list[dict[str, str]]()
    for place, folder in enumerate(folders):
        if is_sweep(folder):
            sweep = Sweep(folder)
            statuses = {trial.name: trial.status() for trial in sweep.trials}
            kept = [
                trial
                for trial in sweep.trials
                if statuses[trial.name] == "finished"
                or (not only_finished and is_run(trial.folder) and trial.run.history())
            ]
            if not kept:
                raise UsageError(
                    f"No trial of {folder} has finished. `groundlab status` shows how far they are."
                )
            by_run = {trial.run: trial for trial in kept}
            for runs in _group([*by_run], ignored):
                point = sweep.point(by_run[runs[0]]).items()
                words = [f"{k}={format_value(v)}" for k, v in point if k not in ("seed", *ignored)]
                found.append((place, words, runs))
            left_out += [
                {"trial": str(folder / name), "status": status.replace("pending", "unfinished")}
                for name, status in statuses.items()
                if status != "finished"
            ]
        elif own := [runs for runs in groups if runs[0].folder == folder]:
            groups.remove(own[0])
            found.append((place, [], own[0]))
    return [*zip(_name(folders, found, names), (x[2] for x in found), strict=True)], left_out


def _group(runs: Sequence[Run], ignored: Collection[str]) -> list[list[Run]]:
    """A seed may come again in a group, with another value of an `ignored` field."""
    if not ignored:
        return group_seeds(runs)
    groups: dict[str, list[Run]] = {}
    for seeds in group_seeds(runs, ignored):
        groups.setdefault(fingerprint(seeds[0].config, ["seed", *ignored]), []).extend(seeds)
    return list(groups.values())


def _name(
    folders: Sequence[epath.Path],
    found: Sequence[tuple[int, list[str], list[Run]]],
    names: Sequence[str] | None,
) -> list[str]:
    def usual(place: int, words: list[str], runs: list[Run]) -> str:
        folder = folders[place]
        if is_sweep(folder):
            return " ".join([str(folder)] * (len(folders) > 1 or not words) + words)
        return f"{folder}" + f" and {len(runs) - 1} more" * (len(runs) > 1)

    if names is None:
        return [usual(*each) for each in found]
    if len(names) == len(found):
        return list(names)
    if len(names) == len(folders):
        return [" ".join([names[place], *words]) for place, words, _ in found]
    raise UsageError(
        f"--names has {len(names)}, and there are {len(found)} settings: "
        f"{'; '.join(usual(*each) for each in found[:10])}. Give a name for each, in that order."
    )
