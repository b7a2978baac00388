"""Reads the tables that `paper` writes, and holds the four commands to one interval."""

import json
import re

import numpy as np
import pytest

from experiments.analysis.statistics import Sample, mean_interval
from experiments.runs.folder import Run


def table(page, title):
    section = page.partition(f"## {title}")[2].partition("\n## ")[0]
    header, _, *rows = (
        [c.strip() for c in line.split("|")[1:-1]] for line in re.findall(r"\|.*", section)
    )
    return [dict(zip(header, row, strict=True)) for row in rows]


def numbers(cell):
    return [float(each) for each in re.findall(r"[+-]?\d+\.\d+", cell)]


def one_interval(groundlab, sweep_words, runs, metric, cell):
    """Asserts that every command gives the same validation interval for `runs`.

    They are a setting of the finished sweep that `sweep_words` launch. `cell` is that of `paper`.
    """
    folder = runs[0].parent
    with pytest.MonkeyPatch.context() as patch:
        patch.delattr(Run, "load")  # A ranking needs no checkpoint.
        swept = groundlab(
            "sweep", *sweep_words, "--workdir", folder, f"--metric={metric}", "--json"
        )
    ranking = json.loads(swept.out)["ranking"]
    (ranked,) = (row for row in ranking if row["trials"] == [run.name for run in runs])

    other = next(row["trials"][0] for row in ranking if row is not ranked)
    compared = json.loads(groundlab("compare", *runs, folder / other, "--json").out)
    _, interval, values, _ = compared["settings"][0]["metrics"][metric].values()
    assert ranked["interval"] == pytest.approx(interval, rel=1e-6)
    if len(runs) == 1:
        assert json.loads(groundlab("eval", *runs, "--json").out)["intervals"][metric] == interval
    digits = len(cell.rpartition(".")[2].rstrip(")"))
    assert numbers(cell)[-2:] == [round(end, digits) for end in interval]

    # The examples must matter by more than that rounding, or any way to resample them would pass.
    bounds = Run(runs[0]).system.bounds[metric]
    seeds_only = mean_interval(Sample(np.array(values), np.empty(0), 0, bounds)) or values
    assert np.abs(np.subtract(interval, seeds_only)).max() > 10 ** (1 - digits)
