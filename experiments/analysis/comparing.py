"""Compares settings with a baseline: their means, a test of one metric, and what flipped."""

import collections
import itertools
import math
import statistics
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from etils import epath

from experiments.analysis.finding import find_settings
from experiments.analysis.scores import Key, ScoreTable
from experiments.analysis.settings import QUESTION, Setting
from experiments.analysis.statistics import LEVEL, Sample, holm, mean_interval, paired_test
from experiments.errors import UsageError
from experiments.launch.runtime import share_gpu_memory
from experiments.runs.folder import Run
from experiments.storage.files import Location, absolute
from experiments.sweeps.results import find_objective
from experiments.systems.base import Objective

_SPLITS = ("train", "validation", "test", "all")
_NAMED = 10  # Of the trials that are left out, in a note.
_REMEDY = "Score all runs on one file with --input=FILE, or on a split that they share."

_Step = int | str | None


def compare(
    *folders: Location,
    metric: str | None = None,
    split: str | None = None,
    file: Location | None = None,
    encoding: str = "",
    step: int | str | Sequence[int | str] | None = None,
    flips: int = 5,
    names: Sequence[str] | None = None,
    columns: Sequence[str] | None = None,
) -> dict[str, Any]:
    """Tests each setting against the first. docs/comparing.md gives the keys of the result.

    Args:
        *folders: Runs and sweeps. Runs that differ only in `seed` are one setting.
        metric: The one to test, and to list flips by. The default is the first of `columns`, or
            else the system's.
        split: `validation`, which is the default, `train`, `test` or `all`.
        file: Examples to score in place of a split, as for `eval --input`.
        encoding: Of that file. By default it is detected.
        step: A saved step of every run, or `best`. The default is each one's latest. Several are
            one for each setting or, of a single setting, the steps to compare.
        flips: How many examples to list each way.
        names: One for each setting, or for each folder.
        columns: The metrics to give means of. The default is all.

    Raises:
        UsageError: If there are not two settings, or their examples cannot be paired.
    """
    if not folders or flips < 0:
        raise UsageError("Give at least one run or sweep, and 0 or more flips to list.")
    if split and (file or split not in _SPLITS):
        raise UsageError(f"Give a file or a split, which is one of: {', '.join(_SPLITS)}.")
    share_gpu_memory()
    paths = [epath.Path(folder) for folder in folders]
    steps = [step] if step is None or isinstance(step, int | str) else step
    found, left_out = _find(paths, names, steps)
    examples = Path(file) if file else split or "validation"
    first = Setting("", found[0][1][:1], examples, encoding, found[0][2])
    settings = [Setting(name, runs, examples, encoding, at, first) for name, runs, at in found]
    _require_comparable(settings, left_out)
    baseline, *others = settings
    shown = [find_objective(baseline.config.system, column) for column in columns or ()]
    objective = find_objective(baseline.config.system, metric or next(iter(columns or ()), None))
    for setting in settings:
        _require_paired(baseline, setting, objective.metric)

    before = _by_example(baseline.scores, objective.metric)
    samples = [setting.scores.sample(objective.metric) for setting in settings]
    comparison = {
        "input" if file else "split": str(examples),
        "metric": objective.metric,
        "maximize": objective.maximize,
        "columns": [each.metric for each in shown],
        "level": LEVEL,
        "count": len(baseline.scores.records[0]),
        "unit": baseline.scores.unit,
        "clusters": samples[0].clusters,
        "settings": [_describe(setting, shown) for setting in settings],
        "comparisons": [
            {"setting": other.name, "baseline": baseline.name}
            | test
            | {"flips": _flips(baseline.scores, before, other.scores, objective, flips)}
            for other, test in zip(others, _test(samples, objective), strict=True)
        ],
        "left_out": left_out,
    }
    return comparison | {"notes": list(dict.fromkeys(_caveats(comparison, settings)))}


def find_flips(before: Setting, after: Setting) -> dict[str, Any]:
    """Returns the system's `metric`, and all the examples that got `better` and `worse` by it."""
    _require_one_system([*before.runs, *after.runs])
    objective = before.runs[0].system.objective()
    _require_paired(before, after, objective.metric)
    means = _by_example(before.scores, objective.metric)
    flips = _flips(before.scores, means, after.scores, objective, count=len(means))
    return {"metric": objective.metric, **flips}


def _find(
    folders: Sequence[epath.Path], names: Sequence[str] | None, steps: Sequence[_Step]
) -> tuple[list[tuple[str, list[Run], _Step]], list[dict[str, str]]]:
    """Returns each setting's name, runs and step, and the trials that are left out."""
    if len(steps) == 1:
        found, left_out = find_settings(folders, names, part_seeds=True)
        return [(name, runs, steps[0]) for name, runs in found], left_out
    found, left_out = find_settings(folders, part_seeds=len(folders) == len(steps))
    found *= len(steps) if len(found) == 1 else 1
    if not len(found) == len(steps) == len(names or steps):
        raise UsageError(
            f"There are {len(found)} settings and {len(steps)} steps. Give one step for all, or "
            "one for each setting, and as many --names."
        )
    usual = [f"{name} at step {step}" for (name, _), step in zip(found, steps, strict=True)]
    return [*zip(names or usual, (runs for _, runs in found), steps, strict=True)], left_out


def _require_comparable(settings: Sequence[Setting], left_out: Sequence[object]) -> None:
    given = [(absolute(run.folder), each.step) for each in settings for run in each.runs]
    (((folder, _), count),) = collections.Counter(given).most_common(1)
    if count > 1:
        raise UsageError(
            f"{folder} is given twice, by itself or in its sweep. Give it once, or else two steps "
            "as --step=A,B."
        )
    if len(settings) < 2:
        raise UsageError(
            f"{settings[0].name} is the only setting{' that has finished' * bool(left_out)}. "
            "Give another run or sweep to compare it with, or two steps as --step=A,B."
        )
    _require_one_system([run for setting in settings for run in setting.runs])


def _require_one_system(runs: Sequence[Run]) -> None:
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


def _describe(setting: Setting, columns: Sequence[Objective]) -> dict[str, Any]:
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
        "metrics": {
            metric: figures(scores.sample(metric)) | {"maximize": maximize}
            for metric, maximize in columns or scores.system.objectives
            if columns or metric in scores.metrics
        },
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

    runs, split = [run for each in settings for run in each.runs], comparison.get("split", "")
    for setting in (each for each in settings if each.step is None):
        for run, summary in zip(setting.runs, setting.scores.summaries, strict=True):
            if (scored := summary["step"]) < (length := run.system.outline(run.config).length):
                yield f"{run.folder} was scored unfinished, at step {scored} of {length}."
    if len({run.checksums[split] for run in runs if split in run.checksums}) > 1:
        yield f"The runs' {split} data had different checksums. Examples were paired by id."
    if any(each.step == "best" for each in settings) and split in ("validation", "all"):
        yield "Each best step was chosen on validation data, so its figures here are too good."

    if not comparison["clusters"]:
        yield f"{comparison['metric']} is not known example by example, so only seeds vary."
    elif caveat := settings[0].scores.caveat:
        yield caveat
    for other in settings[1:]:
        single = [setting for setting in (settings[0], other) if len(setting.runs) == 1]
        is_same_run = other.runs[0].folder == settings[0].runs[0].folder
        if is_same_run or not any(setting.scores.uses_seed for setting in single):
            continue
        if len(single) == 2:
            yield (
                "One run against one run shows how those two differ, as two seeds of one config "
                "may. To compare their configs, sweep --grid=seed=0,1,2."
            )
        else:
            yield "A single run is taken to vary between seeds as much as what it is compared with."
