"""How commands hand over their results."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from experiments.config import flatten
from experiments.errors import UsageError
from experiments.runs.folder import Run


def print_results(results: Mapping[str, Any], as_json: bool) -> None:
    """Prints one JSON object, or else a line for each figure."""
    if as_json:
        print(json.dumps(results))
        return
    figures = flatten(results)
    width = max(map(len, figures))
    for name, value in figures.items():
        print(f"{name:<{width}}  {_format(value)}")


def _format(value: Any) -> str:
    if isinstance(value, tuple):  # An interval.
        return " to ".join(map(_format, value))
    return f"{value:.3f}" if isinstance(value, float) else str(value)


def json_lines(records: Iterable[Mapping[str, Any]]) -> str:
    """Returns `records` as JSON Lines."""
    return "".join(json.dumps(record) + "\n" for record in records)


def refuse_overwrite(output: Path | None, inputs: Iterable[Path | None], run: Run | None) -> None:
    """Raises `UsageError` if `output` is one of `inputs`, or a file of the run or of its data."""
    if output is None or not output.is_file():
        return
    protected = list(filter(None, inputs))
    if run:
        protected += [Path(value) for value in run.config.data.values() if isinstance(value, str)]
        protected += map(Path, run.files())
    if any(path.is_file() and output.samefile(path) for path in protected):
        raise UsageError(f"{output} is an input, and would be overwritten. Choose another name.")
