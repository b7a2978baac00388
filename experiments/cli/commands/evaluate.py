"""`groundlab eval`."""

import argparse
import logging
from pathlib import Path
from typing import Any

from experiments.analysis.scores import ScoreTable
from experiments.cli.output import check_output, print_results, write_records
from experiments.config import resolve
from experiments.errors import UsageError
from experiments.formatting import format_table, format_value
from experiments.registry import flatten
from experiments.runs.folder import Run

_LOG = logging.getLogger(__name__)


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
    table = ScoreTable(saved.system, [scores])
    tables = {key: _break_down(table, key) for key in args.by or ()}
    if args.per_example:
        write_records(args.per_example, scores.examples)
    results = {"input" if args.input else "split": str(examples), "step": trained.step}
    results |= scores.summary
    if intervals := table.intervals():
        results.setdefault("intervals", intervals)
        if table.caveat:
            _LOG.warning("%s", table.caveat)
    if args.json:
        print_results(results | ({"by": tables} if tables else {}), as_json=True)
        return
    print_results(results, as_json=False)
    for key, groups in tables.items():
        columns = list(dict.fromkeys(name for figures in groups.values() for name in figures))
        rows = [[name, *map(figures.get, columns)] for name, figures in groups.items()]
        print(f"\n{format_table([[key, *columns], *rows])}")


def _break_down(table: ScoreTable, key: str) -> dict[str, Any]:
    """Returns the count and the metrics for each value of `key`, in the order first met."""
    groups = table.by(lambda record: format_value(record.get(key.strip().casefold())))
    if not groups.keys() - {format_value(None)}:
        records = table.records[0].values()
        keys = dict.fromkeys(k for record in records for k, v in record.items() if v is not None)
        raise UsageError(f"No example has the key {key!r}. Choose from: {', '.join(keys)}.")
    return {name: {"count": len(g.records[0]), **g.summaries[0]} for name, g in groups.items()}
