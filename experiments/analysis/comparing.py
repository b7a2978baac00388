"""Compares settings with a baseline: their means, a test of one metric, and what flipped."""

import collections
import itertools
import math
import statistics
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from etils import epath

from experiments.analysis.scores import Key, ScoreTable
from experiments.analysis.settings import QUESTION, Setting, group_seeds
from experiments.analysis.statistics import LEVEL, Sample, holm, mean_interval, paired_test
from experiments.errors import UsageError
from experiments.formatting import format_value
from experiments.launch.runtime import share_gpu_memory
from experiments.runs.folder import Run, is_run
from experiments.storage.files import Location, absolute
from experiments.sweeps.folder import Sweep, is_sweep
from experiments.sweeps.results import find_objective, without_seed
from experiments.systems.base import Objective

_SPLITS = ("train", "validation", "test", "all")
_NAMED = 10  # Of the trials that are left out, in a note.
_REMEDY = "Score all runs on one file with --input=FILE, or on a split that they share."

_Named = list[tuple[str, list[Run]]]


def compare(
    *folders: Location,
    metric: str | None = None,
    split: str | None = None,
    file: Location | None = None,
    encoding: str = "",
    step: int | str | None = None,
    flips: int = 5,
) -> dict[str, Any]:
    """Tests each setting against the first. docs/comparing.md gives the method and the keys.

    Args:
        *folders: Runs and sweeps. Runs that differ only in `seed` are one setting.
        metric: The one to test, and to list flips by. The default is the system's.
        split: `validation`, which is the default, `train`, `test` or `all`.
        file: Examples to score in place of a split, as for `eval --input`.
        encoding: Of that file. By default it is detected.
        step: A saved step of every run, or `best`. The default is each one's latest.
        flips: How many examples to list each way.

    Raises:
        UsageError: If there are not two settings, or their examples cannot be paired.
    """
    if not folders or flips < 0:
        raise UsageError("Give at least one run or sweep, and 0 or more flips to list.")
    if split and (file or split not in _SPLITS):
        raise UsageError(f"Give a file or a split, which is one of: {', '.join(_SPLITS)}.")
    share_gpu_memory()
    found, left_out = _find([epath.Path(folder) for folder in folders])
    examples = Path(file) if file else split or "validation"
    first = Setting("", found[0][1][:1], examples, encoding, step)
    settings = [Setting(name, runs, examples, encoding, step, first) for name, runs in found]
    _require_comparable(settings, left_out)
    baseline, *others = settings
    objective = find_objective(baseline.config.system, metric)
    for setting in settings:
        _require_paired(baseline, setting, objective.metric)

    before = _by_example(baseline.scores, objective.metric)
    samples = [setting.scores.sample(objective.metric) for setting in settings]
    comparison = {
        "input" if file else "split": str(examples),
        "metric": objective.metric,
        "maximize": objective.maximize,
        "level": LEVEL,
        "count": len(baseline.scores.records[0]),
        "unit": baseline.scores.unit,
        "clusters": samples[0].clusters,
        "settings": [*map(_describe, settings)],
        "comparisons": [
            {"setting": other.name, "baseline": baseline.name}
            | test
            | {"flips": _flips(baseline.scores, before, other.scores, objective, flips)}
            for other, test in zip(others, _test(samples, objective), strict=True)
        ],
        "left_out": left_out,
    }
    return comparison | {"notes": list(dict.fromkeys(_caveats(comparison, settings)))}


def _find(folders: Sequence[epath.Path]) -> tuple[_Named, list[dict[str, str]]]:
    """Returns the settings in the order given, and the `trial` and `status` of each left out."""
    for folder in folders:
        if not (is_run(folder) or is_sweep(folder)):
            raise UsageError(f"{folder} holds no run or sweep. Give the --workdir of one.")
    groups = group_seeds(Run(folder) for folder in folders if not is_sweep(folder))
    if len(groups) == 1 and not any(map(is_sweep, folders)):  # Then its seeds are what to compare.
        groups = [[run] for run in groups[0]]

    found, left_out = _Named(), list[dict[str, str]]()
    for folder in folders:
        if is_sweep(folder):
            found += _of_sweep(sweep := Sweep(folder), named=len(folders) > 1)
            left_out += [
                {"trial": str(trial.folder), "status": status.replace("pending", "unfinished")}
                for trial in sweep.trials
                if (status := trial.status()) != "finished"
            ]
        else:
            found += [
                (f"{folder}" + f" and {len(runs) - 1} more" * (len(runs) > 1), runs)
                for runs in groups
                if runs[0].folder == folder
            ]
    return found, left_out


def _of_sweep(sweep: Sweep, named: bool) -> _Named:
    found = []
    for trials in group_seeds(trial for trial in sweep.trials if trial.status() == "finished"):
        words = [f"{k}={format_value(v)}" for k, v in without_seed(sweep.point(trials[0])).items()]
        name = " ".join([str(sweep.folder)] * (named or not words) + words)
        found.append((name, [trial.run for trial in trials]))
    if not found:
        raise UsageError(
            f"No trial of {sweep.folder} has finished. `groundlab status` shows how far they are."
        )
    return found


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


def _require_paired(baseline: Setting, other: Setting, metric: str) -> None:
    """Raises `UsageError` unless each seed has the metric, on the baseline's examples."""
    first, scores = baseline.scores.records[0], other.scores
    for run, records, summary in zip(other.runs, scores.records, scores.summaries, strict=True):
        problem = f"{baseline.runs[0].folder} and {run.folder} cannot be paired"
        if unshared := first.keys() ^ records.keys():
            raise UsageError(
                f"{problem}: only one of them has {len(unshared)} of the examples, such as "
                f"{min(unshared)[0]!r}. {_REMEDY}"
            )
        for key, field in itertools.product(first, (scores.system.cluster, *QUESTION)):
            if first[key].get(field) != records[key].get(field):
                raise UsageError(f"{problem}: example {key[0]!r} has another {field}. {_REMEDY}")
        if not math.isfinite(summary.get(metric, math.nan)):
            raise UsageError(
                f"{run.folder} has no finite {metric} on {other.examples}. "
                "Choose another --metric or other examples, or leave that run out."
            )


def _describe(setting: Setting) -> dict[str, Any]:
    def figures(sample: Sample) -> dict[str, Any]:
        if not math.isfinite(sample.mean):
            return {"mean": None, "interval": None, "values": None}
        values = sample.values.tolist()
        return {"mean": sample.mean, "interval": mean_interval(sample), "values": values}

    scores = setting.scores
    seeds = zip(setting.runs, scores.summaries, strict=True)
    return {
        "name": setting.name,
        "runs": [{"folder": str(run.folder), "step": summary["step"]} for run, summary in seeds],
        "metrics": {metric: figures(scores.sample(metric)) for metric in scores.metrics},
    }


def _test(samples: Sequence[Sample], objective: Objective) -> list[dict[str, Any]]:
    baseline, *others = samples
    differences = [paired_test(baseline, other) for other in others]
    adjusted = holm([1.0 if each.p is None else each.p for each in differences])
    tests = []
    for other, (estimate, interval, p), p_holm in zip(others, differences, adjusted, strict=True):
        direction = "better" if (estimate > 0) == objective.maximize else "worse"
        tests.append(
            {
                "difference": estimate,
                "interval": interval,
                "p": p,
                "p_holm": None if p is None else p_holm,
                "verdict": "untested" if p is None else direction if p_holm < LEVEL else "unclear",
                "scope": "settings" if max(baseline.seeds, other.seeds) > 1 else "runs",
            }
        )
    return tests


def _by_example(scores: ScoreTable, metric: str) -> dict[Key, float]:
    """Returns each example's own metric, as the mean over seeds."""

    def mean(key: Key) -> float:
        alone = (scores.summarize([seed[key]]) for seed in scores.records)
        return statistics.fmean(each.get(metric, math.nan) for each in alone)

    return {key: mean(key) for key in scores.records[0]}


def _flips(
    baseline: ScoreTable,
    means: Mapping[Key, float],
    other: ScoreTable,
    objective: Objective,
    count: int,
) -> dict[str, Any]:
    """Returns how many examples got better and worse over seeds, and those that moved most."""
    theirs = _by_example(other, objective.metric)
    moved: dict[str, list[dict[str, Any]]] = {"better": [], "worse": []}
    for key, record in baseline.records[0].items():
        before, after = means[key], theirs[key]
        if math.isfinite(after - before) and not math.isclose(before, after, rel_tol=1e-6):
            text = record.get("instruction") or record.get("text")
            moved["better" if (after > before) == objective.maximize else "worse"].append(
                {"id": record.get("id", key[0]), "text": text, "before": before, "after": after}
            )
    return {
        way: {
            "count": len(each),
            "examples": sorted(each, key=lambda x: -abs(x["after"] - x["before"]))[:count],
        }
        for way, each in moved.items()
    }


def _caveats(comparison: Mapping[str, Any], settings: Sequence[Setting]) -> Iterator[str]:
    """Yields what a reader must know before trusting the figures."""
    by_status = collections.defaultdict(list)
    for each in comparison["left_out"]:
        by_status[each["status"]].append(each["trial"])
    for status, trials in by_status.items():
        more = f" and {len(trials) - _NAMED} more" * (len(trials) > _NAMED)
        yield f"Left out as {status}: {', '.join(trials[:_NAMED])}{more}."
    if by_status.keys() & {"diverged", "crashed"}:
        yield "A mean without its failed seeds flatters that setting."

    runs = [run for setting in settings for run in setting.runs]
    steps = [summary["step"] for setting in settings for summary in setting.scores.summaries]
    step, split = settings[0].step, comparison.get("split", "")
    for run, scored in zip(runs, steps, strict=True):
        if step is None and scored < (length := run.system.outline(run.config).length):
            yield f"{run.folder} was scored unfinished, at step {scored} of {length}."
    if len({run.checksums[split] for run in runs if split in run.checksums}) > 1:
        yield f"The runs' {split} data had different checksums. Examples were paired by id."
    if step == "best" and split in ("validation", "all"):
        yield "Each best step was chosen on validation data, so its figures here are too good."

    if not comparison["clusters"]:
        yield f"{comparison['metric']} is not known example by example, so only seeds vary."
    elif caveat := settings[0].scores.caveat:
        yield caveat
    for other in settings[1:]:
        single = [setting for setting in (settings[0], other) if len(setting.runs) == 1]
        if not any(setting.scores.uses_seed for setting in single):
            continue
        if len(single) == 2:
            yield (
                "One run against one run shows how those two differ, as two seeds of one config "
                "may. To compare their configs, sweep --grid=seed=0,1,2."
            )
        else:
            yield "A single run is taken to vary between seeds as much as what it is compared with."
