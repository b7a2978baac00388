"""`groundlab bench`."""

import argparse
import json
import logging
from typing import Any

from experiments.bench import scaling, suite
from experiments.bench.devices import describe_machine
from experiments.bench.measuring import in_fresh_process
from experiments.errors import UsageError
from experiments.reports.tables import format_table

_LOG = logging.getLogger(__name__)


def run(args: argparse.Namespace) -> None:
    """Runs one benchmark or all of them, or else the jobs that show how costs grow."""
    if args.scaling and args.name:
        raise UsageError("--scaling has jobs of its own. Leave out the name.")
    names = [] if args.scaling else [args.name] if args.name else list(suite.BENCHMARKS)
    for name in names:
        suite.require_peer(name)
    machine = in_fresh_process(describe_machine)
    _LOG.info("On %(device)s, with %(cores)d cores and %(peak_gflops).0f GFLOP/s.", machine)

    rows = []
    for row in scaling.measure_growths() if args.scaling else ():
        _LOG.info("%(name)s in %(config)s: %(time_ratio).1f times as long.", row)
        rows.append(row)
    for name in names:
        _LOG.info("Timing %s.", name)
        rows.append(suite.compare(name, suite.BENCHMARKS[name]))

    if args.json:
        print(json.dumps({"machine": machine, "scaling" if args.scaling else "benchmarks": rows}))
    else:
        lines = [*map(_growth if args.scaling else _contest, rows)]
        print(format_table([list(lines[0]), *(list(line.values()) for line in lines)]))


def _contest(row: dict[str, Any]) -> dict[str, str]:
    return {
        "name": row["name"],
        "peer": row["peer"],
        "ratio": f"{row['ratio']:.1f}",
        "seconds": f"{row['seconds']:.3g} / {row['peer_seconds']:.3g}",
        "compiling": f"{row['compile_seconds']:.1f} / {row['peer_compile_seconds']:.1f}",
        "peak MB": f"{row['peak_bytes'] / 1e6:.0f} / {row['peer_peak_bytes'] / 1e6:.0f}",
    }


def _growth(row: dict[str, Any]) -> dict[str, str]:
    def both(key: str, unit: float = 1) -> str:
        return f"{row['usual'][key] / unit:.1f} to {row['large'][key] / unit:.1f}"

    return {
        "ten times the": row["name"],
        "config": row["config"],
        "time ratio": f"{row['time_ratio']:.1f}",
        "seconds": both("seconds"),
        "compiling": both("compile_seconds"),
        "peak GB": both("peak_bytes", 1e9),
    }
