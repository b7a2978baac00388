"""`groundlab sweep`."""

import argparse
import json
import logging

from experiments.analysis.ranking import ranking_table
from experiments.errors import UsageError
from experiments.formatting import format_table, format_value
from experiments.launch.runtime import Runtime
from experiments.sweeps.folder import RESULTS
from experiments.sweeps.launching import Request, fill_devices
from experiments.sweeps.scheduling import default_parallel
from experiments.sweeps.search import Search
from experiments.sweeps.space import parse_axes
from experiments.tools.sweeping import run_and_rank

_LOG = logging.getLogger(__name__)


def run(args: argparse.Namespace) -> None:
    """Runs a sweep, submits it, or prints its plan."""
    grid, search = parse_axes("--grid", args.grid), _search(args)
    if (parallel := args.parallel) is None:
        only_plans = args.dry_run or args.slurm
        parallel = default_parallel(args.platform, devices=1) if only_plans else fill_devices()
    request = Request(
        args.config,
        args.workdir,
        grid,
        args.overrides,
        search,
        args.metric,
        parallel,
        args.rank,
        args.prune,
    )
    if args.dry_run:
        _print_plan(request, args.json)
    elif args.slurm:
        _submit(request, args)
    else:
        summary = run_and_rank(request)
        _LOG.info("Each trial's results are in %s", args.workdir / RESULTS)
        print(json.dumps(summary) if args.json else format_table(ranking_table(summary)))


def _search(args: argparse.Namespace) -> Search | None:
    ranges = (
        parse_axes("--uniform", args.uniform),
        parse_axes("--log-uniform", args.log_uniform),
        parse_axes("--choice", args.choice),
    )
    wanted = args.search or args.points is not None or any(ranges)
    return Search(args.search or "", args.points or 0, *ranges) if wanted else None


def _submit(request: Request, args: argparse.Namespace) -> None:
    runtime: Runtime = args.runtime
    if runtime.distributed or runtime.coordinator:
        raise UsageError("Each job of a Slurm sweep is one process. Do not distribute it too.")
    ids = request.submit(args.slurm_parameters, runtime)
    _LOG.info("Submitted %d jobs. Each adds to %s.", len(ids), args.workdir / RESULTS)
    print(json.dumps({"jobs": ids}) if args.json else "\n".join(ids))


def _print_plan(request: Request, as_json: bool) -> None:
    stored, jobs = request.dry_run()
    points = {trial.name: stored.point(trial) for trial in stored.trials}
    if as_json:
        listed = [{"width": j.width, "trials": {t: points[t] for t in j.trials}} for j in jobs]
        print(json.dumps({"jobs": listed}))
        return
    left = sum(len(job.trials) for job in jobs)
    print(f"{left} of {len(points)} trials to run, in {len(jobs)} job{'s' * (len(jobs) != 1)}.")
    for number, job in enumerate(jobs):
        how = "in one program" if job.width > 1 else "in turn, sharing what they can"
        print(f"\nJob {number}" + (f": {how}" if len(job.trials) > 1 else ""))
        for name in job.trials:
            print(f"  {name}", *(f"{k}={format_value(v)}" for k, v in points[name].items()))
