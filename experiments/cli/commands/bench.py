"""`groundlab bench`."""

import argparse
import importlib.util
import json
import logging
from typing import Any

from experiments.errors import UsageError
from experiments.formatting import format_table
from experiments.tools.bench import scaling, suite
from experiments.tools.bench.compiling import describe_program
from experiments.tools.bench.devices import describe_machine
from experiments.tools.bench.measuring import in_fresh_process
from experiments.tools.bench.programs import PROGRAMS

_LOG = logging.getLogger(__name__)


def run(args: argparse.Namespace) -> None:
    """Runs one benchmark or all of them, or else the jobs that show how costs grow."""
    if args.compile_for:
        _compile(args)
        return
    if args.scaling and args.name:
        raise UsageError("--scaling has jobs of its own. Leave out the name.")
    names = [] if args.scaling else [args.name] if args.name else list(suite.BENCHMARKS)
    for name in names:
        suite.require_peer(name)
    precision = args.precision or "highest"
    machine = in_fresh_process(describe_machine) | {"precision": precision}
    _LOG.info("On %(device)s, with %(cores)d cores and %(peak_gflops).0f GFLOP/s.", machine)

    rows = []
    for row in scaling.measure_growths(precision) if args.scaling else ():
        _LOG.info("%(name)s in %(config)s: %(time_ratio).1f times as long.", row)
        rows.append(row)
    for name in names:
        _LOG.info("Timing %s.", name)
        rows.append(suite.compare(name, suite.BENCHMARKS[name], precision))

    if args.json:
        print(json.dumps({"machine": machine, "scaling" if args.scaling else "benchmarks": rows}))
    else:
        lines = [*map(_growth if args.scaling else _contest, rows)]
        print(format_table([list(lines[0]), *(list(line.values()) for line in lines)]))
        for row in (each for each in rows if "training_share" in each):
            print(
                f"\n{row['name']}: {row['seeds_per_minute']:.1f} seeds a minute, with the device "
                f"training for {row['training_share']:.0%} of the time."
            )


def _compile(args: argparse.Namespace) -> None:
    if args.scaling or args.name not in (None, *PROGRAMS):
        raise UsageError(f"--compile-for takes no --scaling, and a name of: {', '.join(PROGRAMS)}.")
    if not importlib.util.find_spec("jax_cuda12_plugin"):
        raise UsageError("Compiling for an H100 needs an extra: pip install 'groundlab[h100]'.")
    rows = []
    for name in [args.name] if args.name else PROGRAMS:
        _LOG.info("Compiling %s. Nothing runs.", name)
        rows.append(in_fresh_process(describe_program, name))
    if args.json:
        print(json.dumps({"compiled_for": args.compile_for, "programs": rows}))
    else:
        columns = [key for key in rows[0] if key != "scatters"]
        print(format_table([columns, *([row[key] for key in columns] for row in rows)]))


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
