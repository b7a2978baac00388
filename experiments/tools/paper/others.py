"""The finished runs that have no place in the published tables, such as a user's own."""

import logging
from collections.abc import Iterator, Sequence

from etils import epath
from matplotlib.figure import Figure

from experiments.analysis.plotting import plot
from experiments.analysis.settings import Setting, group_seeds
from experiments.analysis.tables import escape_markdown, format_mean
from experiments.errors import mistakes
from experiments.runs.folder import Run
from experiments.tools.paper.rows import Cells

_LOG = logging.getLogger(__name__)


def other_parts(
    folder: epath.Path, runs: Sequence[Run], split: str
) -> Iterator[tuple[str, Cells | Figure]]:
    """Yields for each system a table of its settings, and their curves, with their titles."""
    systems = dict.fromkeys(run.config.system for run in runs)
    for number, system in enumerate(systems, start=1):
        groups = group_seeds(run for run in runs if run.config.system == system)
        names = [str(seeds[0].folder).removeprefix(f"{folder}/") for seeds in groups]
        rows = [_row(name, seeds, split) for name, seeds in zip(names, groups, strict=True)]
        yield f"Other runs {number}: {escape_markdown(system)}", rows
        try:
            folders = [run.folder for seeds in groups for run in seeds]
            yield f"Other curves {number}: {escape_markdown(system)}", plot(*folders, names=names)
        except mistakes() as error:
            _LOG.warning("The other runs of %s have no figure: %s", system, error)


def _row(name: str, seeds: Sequence[Run], split: str) -> dict[str, str]:
    """A setting that cannot be scored on `split` is scored on validation data, and says so."""
    row = {"Runs": escape_markdown(name), "Seeds": str(len(seeds))}
    for examples in dict.fromkeys((split, "validation")):
        try:
            scores = Setting(name, seeds, examples).scores
        except mistakes() as error:
            _LOG.warning("%s", error)
        else:
            means = {escape_markdown(m): format_mean(scores.sample(m), 3) for m in scores.metrics}
            return row | {"Split": examples} | means
    return row | {"Split": "none"}
