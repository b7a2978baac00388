"""Runs a sweep, and then ranks its settings."""

from collections.abc import Mapping
from typing import Any

from experiments.analysis.ranking import rank_sweep
from experiments.launch import hosts
from experiments.storage.files import Location
from experiments.sweeps.folder import Sweep
from experiments.sweeps.launching import Request, fill_devices
from experiments.sweeps.search import Search


def sweep(
    name_or_file: Location,
    workdir: Location,
    grid: Any = None,
    overrides: Mapping[str, Any] | None = None,
    *,
    search: Search | None = None,
    metric: str | None = None,
    parallel: int | None = None,
    rank: str | None = None,
    prune: str | None = None,
) -> dict[str, Any]:
    """Runs a sweep in `workdir`, or resumes it there. Returns its `ranking` and its `trials`.

    Args:
        name_or_file: The config, as for `load_config`.
        workdir: A folder, or a path in a bucket.
        grid: Values by dotted name, or a list of points. Unless there is a search, the default is
            the config file's `get_sweep()`.
        overrides: Fields that every trial has.
        search: Draws more fields, which are crossed with `grid`.
        metric: The validation metric to rank and search by. The default is the system's.
        parallel: The most trials that a host trains at once. The default fills its devices.
        rank: The step at which a trial is ranked: `last`, which is the default, or `best`.
        prune: `median` or `halving`, to stop poor settings early, or `none`.

    Raises:
        UsageError: On a bad config, grid or folder, or if bad data stopped every trial.
        RunError: If every trial failed. Otherwise a failure is only recorded.
    """
    parallel = fill_devices() if parallel is None else parallel
    return run_and_rank(
        Request(name_or_file, workdir, grid, overrides or {}, search, metric, parallel, rank, prune)
    )


def run_and_rank(request: Request) -> dict[str, Any]:
    """Trains the trials that are left, and returns what `rank_sweep` does in every process."""
    request.run()
    return hosts.by_leader(lambda: rank_sweep(Sweep(request.workdir)))
