"""Reads the tables that `paper` writes, and holds the four commands to one interval."""

import json
import re

import pytest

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
    """Returns the validation interval of `runs`, on which every command must agree.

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
    interval = compared["settings"][0]["metrics"][metric]["interval"]
    assert ranked["interval"] == pytest.approx(interval, rel=1e-6)
    if len(runs) == 1:
        assert json.loads(groundlab("eval", *runs, "--json").out)["intervals"][metric] == interval
    digits = len(cell.rpartition(".")[2].rstrip(")"))
    assert numbers(cell)[-2:] == [round(end, digits) for end in interval]
    assert interval[1] - interval[0] > 20 * 10**-digits  # Or rounding could hide a difference.
    return interval
