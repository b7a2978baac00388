"""Compares settings with a baseline: their means, a test of one metric, and what flipped."""

import collections
import logging
import math
import statistics
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from etils import epath

from experiments.analysis.pairing import Bootstrap, Scored, require_paired, score_run
from experiments.analysis.settings import find_settings
from experiments.analysis.statistics import LEVEL, Sample, holm, mean_interval, paired_test
from experiments.errors import UsageError
from experiments.files import Location
from experiments.launch.runtime import share_gpu_memory
from experiments.sweeps.results import find_objective
from experiments.systems.base import Objective, System

_LOG = logging.getLogger(__name__)
_UNBOUNDED = (-math.inf, math.inf)
_SPLITS = ("train", "validation", "test", "all")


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
    settings, left_out = find_settings([epath.Path(folder) for folder in folders])
    first, examples = settings[0].runs[0], Path(file) if file else split or "validation"
    system, objective = first.system, find_objective(first.config.system, metric)

    scored: list[list[Scored]] = []
    for setting in settings:
        _LOG.info("Scoring %s.", setting.name)
        scored.append([])
        for run in setting.runs:
            scored[-1].append(seed := score_run(run, step, examples, encoding))
            require_paired(scored[0][0], seed)
            if not math.isfinite(seed.metrics.get(objective.metric, math.nan)):
                raise UsageError(
                    f"{run.folder} has no finite {objective.metric} on {examples}. "
                    "Choose another --metric or other examples, or leave that run out."
                )
    bootstrap = Bootstrap(system, scored[0][0].records)
    samples = [bootstrap.samples(seeds) for seeds in scored]
    tested = [each[objective.metric] for each in samples]
    tests = _test(tested, objective, system.bounds.get(objective.metric, _UNBOUNDED))
    comparison = {
        "input" if file else "split": str(examples),
        "metric": objective.metric,
        "maximize": objective.maximize,
        "level": LEVEL,
        "count": len(scored[0][0].records),
        "unit": bootstrap.unit,
        "clusters": tested[0].clusters,
        "settings": [
            {
                "name": setting.name,
                "runs": [{"folder": str(seed.run.folder), "step": seed.step} for seed in seeds],
                "metrics": _means(system, each),
            }
            for setting, seeds, each in zip(settings, scored, samples, strict=True)
        ],
        "comparisons": [
            {"setting": setting.name, "baseline": settings[0].name}
            | test
            | {"flips": _flips(system, scored[0], seeds, objective, flips)}
            for setting, seeds, test in zip(settings[1:], scored[1:], tests, strict=True)
        ],
        "left_out": left_out,
    }
    return comparison | {"notes": list(_caveats(comparison, scored, step))}


def _means(system: type[System], samples: Mapping[str, Sample]) -> dict[str, Any]:
    return {
        metric: {
            "mean": sample.mean,
            "interval": mean_interval(sample, system.bounds.get(metric, _UNBOUNDED)),
            "values": sample.values.tolist(),
        }
        if math.isfinite(sample.mean)
        else {"mean": None, "interval": None, "values": None}
        for metric, sample in samples.items()
    }


def _test(
    samples: Sequence[Sample], objective: Objective, bounds: tuple[float, float]
) -> list[dict[str, Any]]:
    baseline, *others = samples
    differences = [paired_test(baseline, other, bounds) for other in others]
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


def _flips(
    system: type[System],
    baseline: Sequence[Scored],
    other: Sequence[Scored],
    objective: Objective,
    count: int,
) -> dict[str, Any]:
    """Returns how many examples got better and worse over seeds, and those that moved most."""

    def mean(seeds: Sequence[Scored], key: tuple[str, int]) -> float:
        alone = (system.summarize([seed.records[key]]) for seed in seeds)
        return statistics.fmean(each.get(objective.metric, math.nan) for each in alone)

    moved: dict[str, list[dict[str, Any]]] = {"better": [], "worse": []}
    for key, record in baseline[0].records.items():
        before, after = mean(baseline, key), mean(other, key)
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


def _caveats(
    comparison: Mapping[str, Any], scored: Sequence[Sequence[Scored]], step: int | str | None
) -> Iterator[str]:
    """Yields what a reader must know before trusting the figures."""
    by_status = collections.defaultdict(list)
    for each in comparison["left_out"]:
        by_status[each["status"]].append(each["trial"])
    for status, trials in by_status.items():
        yield f"Left out as {status}: {', '.join(trials)}."
    if by_status.keys() & {"diverged", "crashed"}:
        yield "A mean without its failed seeds flatters that setting."
    for seed in (seed for seeds in scored for seed in seeds if step is None):
        if seed.step < (length := seed.run.system.outline(seed.run.config).length):
            yield f"{seed.run.folder} was scored unfinished, at step {seed.step} of {length}."

    runs, split = [seed.run for seeds in scored for seed in seeds], comparison.get("split", "")
    if len({run.checksums[split] for run in runs if split in run.checksums}) > 1:
        yield f"The runs' {split} data had different checksums. Examples were paired by id."
    if step == "best" and split in ("validation", "all"):
        yield "Each best step was chosen on validation data, so its figures here are too good."

    cluster, single = runs[0].system.cluster, [len(seeds) == 1 for seeds in scored]
    if not comparison["clusters"]:
        yield f"{comparison['metric']} is not known example by example, so only seeds vary."
    elif comparison["unit"] == "example" and cluster != "id":
        yield (
            f"The examples do not name two {cluster}s, so they were resampled one by one. "
            f"The result may not hold on another {cluster}."
        )
    if single[0] and any(single[1:]):
        yield (
            "One run against one run shows how those two differ, as two seeds of one config may. "
            "To compare their configs, sweep --grid=seed=0,1,2."
        )
    if any(each != single[0] for each in single):
        yield "A single run is taken to vary between seeds as much as what it is compared with."
