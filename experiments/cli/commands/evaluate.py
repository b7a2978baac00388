"""`groundlab eval`."""

import argparse
import collections
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from experiments.cli.output import check_output, print_results, write_records
from experiments.config import resolve
from experiments.errors import UsageError
from experiments.formatting import format_table, format_value
from experiments.registry import flatten
from experiments.runs.folder import Run
from experiments.systems.base import System


def run(args: argparse.Namespace) -> None:
    """Scores a run on a split or on a file."""
    saved = Run(args.run)
    check_output(args.per_example, [args.input, *map(Path, args.overrides.values())], args.run)
    trained = saved.load(args.step)
    if others := args.overrides.keys() - {*saved.system.paths}:
        paths = ", ".join(saved.system.paths)
        raise UsageError(
            f"This command takes no --config.FIELD but to correct a path ({paths}). "
            f"A run keeps its own {min(others)}."
        )
    trained = trained._replace(config=resolve(flatten(trained.config) | args.overrides))
    examples = args.input or args.split or "validation"
    scores = saved.system.score(trained, examples, args.encoding)
    tables = {key: _break_down(saved.system, scores.examples, key) for key in args.by or ()}
    if args.per_example:
        write_records(args.per_example, scores.examples)
    results = {"input" if args.input else "split": str(examples), "step": trained.step}
    if args.json:
        print_results(results | scores.summary | ({"by": tables} if tables else {}), as_json=True)
        return
    print_results(results | scores.summary, as_json=False)
    for key, rows in tables.items():
        header = [key, *next(iter(rows.values()))]
        print(f"\n{format_table([header, *([name, *row.values()] for name, row in rows.items())])}")


def _break_down(system: type[System], records: Sequence[Any], key: str) -> dict[str, Any]:
    """Returns the count and the metrics for each value of `key`, in the order first met."""
    groups = collections.defaultdict(list)
    for record in records:
        groups[format_value(record.get(key.strip().casefold()))].append(record)
    if not groups.keys() - {format_value(None)}:
        keys = dict.fromkeys(k for record in records for k, v in record.items() if v is not None)
        raise UsageError(f"No example has the key {key!r}. Choose from: {', '.join(keys)}.")
    return {name: {"count": len(each), **system.summarize(each)} for name, each in groups.items()}
