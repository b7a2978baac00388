"""Ranks a sweep's settings from the scores that its runs have kept. It loads no checkpoint."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from experiments.analysis.scores import ScoreTable
from experiments.analysis.settings import group_seeds
from experiments.analysis.statistics import Sample, mean_interval
from experiments.analysis.tables import format_interval
from experiments.runs.scores import read_scores
from experiments.sweeps.folder import Sweep
from experiments.sweeps.results import find_objective, trial_result, without_seed
from experiments.systems import SYSTEM
from experiments.systems.base import Scores

_LISTED = 8


def rank_sweep(sweep: Sweep) -> dict[str, Any]:
    """Returns the `metric`, the `ranking` by it, and the result of each of the `trials`.

    A setting with a seed that failed, or whose metric is not finite, comes after those with none,
    since its mean leaves that seed out. Pruned ones follow, those that lasted longest first.
    """
    metric, maximize = find_objective(sweep.base["system"], sweep.metric)
    results = {trial.name: trial_result(sweep, trial) for trial in sweep.trials}
    rows = [
        _row(sweep, [results[trial.name] for trial in seeds], metric)
        for seeds in group_seeds(sweep.trials)
    ]

    def place(row: Mapping[str, Any]) -> tuple[float, ...]:
        if row["mean"] is None:
            return 2, -(row["pruned_at"] or 0)
        return row["failed"] > 0, -row["mean"] if maximize else row["mean"]

    ranking = sorted(rows, key=place)
    return {"metric": metric, "rank": sweep.rank, "ranking": ranking, "trials": [*results.values()]}


def ranking_table(summary: Mapping[str, Any]) -> list[list[Any]]:
    """Returns the ranking as a header and rows. It marks intervals that resample no examples."""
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
                row["interval"]
                and format_interval(row["interval"]) + " (seeds only)" * (not row["clusters"]),
                row["seeds"],
                row["failed"],
                *[row["pruned_at"]] * len(pruned),
                _numbers(row["trials"]),
            ]
            for place, row in enumerate(ranking, start=1)
        ),
    ]


def _numbers(trials: Sequence[str]) -> str:
    """Lists the trials' numbers, or of many the first and the last."""
    numbers = [name.removeprefix("trial-") for name in trials]
    return " ".join(numbers if len(numbers) <= _LISTED else [*numbers[:2], "...", numbers[-1]])


def _row(sweep: Sweep, seeds: Sequence[Mapping[str, Any]], metric: str) -> dict[str, Any]:
    finished = [seed for seed in seeds if seed["validation"]]
    ranked = [seed for seed in finished if math.isfinite(seed["validation"][metric])]
    stopped = [seed for seed in seeds if seed["status"] in ("diverged", "crashed")]
    sample = _sample(sweep, ranked, metric) if ranked else None
    return {
        "setting": without_seed(seeds[0]["point"]),
        "mean": sample and sample.mean,
        "interval": sample and mean_interval(sample),
        "clusters": sample.clusters if sample else 0,
        "seeds": len(ranked),
        "failed": len(stopped) + len(finished) - len(ranked),
        "pruned_at": max((s["step"] for s in seeds if s["status"] == "pruned"), default=None),
        "trials": [seed["trial"] for seed in seeds],
    }


def _sample(sweep: Sweep, seeds: Sequence[Mapping[str, Any]], metric: str) -> Sample:
    scores = [
        Scores(seed["validation"], read_scores(sweep.folder / seed["trial"], seed["ranked_step"]))
        for seed in seeds
    ]
    return ScoreTable(SYSTEM.find(sweep.base["system"]), scores).sample(metric)
