"""A setting's figures as text. Where a setting has no runs, its cell is empty."""

from collections.abc import Sequence

import numpy as np

from experiments.analysis.statistics import Sample
from experiments.runs.folder import Run
from experiments.tools.paper.alignment.study import Study
from experiments.tools.paper.cells import Table, estimate, lead

SHARE = (0.0, 1.0)
SEEDED = ("prior", "multires")  # The other methods draw nothing at random.


def figure(study: Study, runs: Sequence[Run], *metrics: str) -> str:
    """Returns the mean of `metrics`, with its interval."""
    return estimate(study.sample(runs, *metrics), SHARE) if runs else ""


def ratios(study: Study, runs: Sequence[Run], level: str) -> str:
    """Returns precision / recall / F1, with the interval of the last."""
    if not runs:
        return ""
    precision, recall = (study.sample(runs, f"{level}.{n}").mean for n in ("precision", "recall"))
    return f"{precision:.2f} / {recall:.2f} / {figure(study, runs, f'{level}.f1')}"


def difference(study: Study, baseline: Sequence[Run], other: Sequence[Run], *metrics: str) -> str:
    """Returns `other` less `baseline`, with their paired test."""
    if not (baseline and other):
        return ""
    seeds = max(len(baseline), len(other))

    def sample(runs: Sequence[Run]) -> Sample:
        """A test takes one run to vary as the other's seeds do, unless it is shown not to."""
        own = study.sample(runs, *metrics)
        if len(runs) > 1 or runs[0].config.model.name in SEEDED:
            return own
        return Sample(own.values.repeat(seeds), np.tile(own.resampled, (seeds, 1)), own.clusters)

    return lead(sample(baseline), sample(other), SHARE)


def without_blanks(table: Table, labels: int = 1) -> Table:
    """Drops the rows and columns that have no figure. The first `labels` columns name the rows."""
    rows = [row for row in table if any([*row.values()][labels:])]
    return [{key: row[key] for key in row if any(each[key] for each in rows)} for row in rows]
