"""What all of `paper`'s tables share: their runs, and figures with intervals and tests as text."""

import dataclasses
import logging
import math
from collections.abc import Iterator
from typing import Any

from etils import epath

from experiments.analysis.statistics import Interval, Sample, mean_interval, paired_test
from experiments.runs.folder import Run, is_run

Table = list[dict[str, Any]]

UNBOUNDED = (-math.inf, math.inf)

_LOG = logging.getLogger(__name__)


def finished_runs(folder: epath.Path, system: str) -> Iterator[Run]:
    """Yields each run of `system` under `folder` that has reached its last step."""
    if not is_run(folder):
        for inner in sorted(folder.iterdir()) if folder.is_dir() else ():
            yield from finished_runs(inner, system)
    elif (run := Run(folder)).config.system == system:
        if run.system.outline(run.config).length in run.checkpoints.steps():
            yield run
        else:
            _LOG.warning("Leaving out %s, which has not finished.", run.folder)


def estimate(sample: Sample, bounds: Interval = UNBOUNDED, digits: int = 3) -> str:
    """Returns the mean, with its 95% interval over seeds and clusters."""
    return _with_interval(
        sample.mean, mean_interval(dataclasses.replace(sample, bounds=bounds)), f".{digits}f"
    )


def lead(baseline: Sample, other: Sample, bounds: Interval = UNBOUNDED, digits: int = 3) -> str:
    """Returns `other` less `baseline`, with the interval and p-value of their paired test."""
    difference, interval, p = paired_test(baseline, dataclasses.replace(other, bounds=bounds))
    text = _with_interval(difference, interval, f"+.{digits}f")
    return text if p is None else f"{text}, p{'<0.001' if p < 0.001 else f'={p:.3f}'}"


def markdown(table: Table) -> str:
    """Returns `table`, whose records have the same keys."""
    lines = [list(table[0]), ["---"] * len(table[0]), *(record.values() for record in table)]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def _with_interval(value: float, interval: Interval | None, form: str) -> str:
    ends = f" ({interval[0]:{form}}, {interval[1]:{form}})" if interval else ""
    return f"{value:{form}}{ends}"
