"""How commands hand over their results."""

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from etils import epath

from experiments.cli.ownership import holds_labels, note_output
from experiments.errors import UsageError
from experiments.formatting import format_csv, format_table, format_value
from experiments.registry import flatten
from experiments.runs.folder import Run, is_run, own_paths
from experiments.storage.files import Location, is_remote, write_text

DELIMITERS = {".csv": ",", ".tsv": "\t"}


def print_results(results: Mapping[str, Any], as_json: bool) -> None:
    """Prints one JSON object, or else a line for each figure."""
    rows = [(name, _format(value)) for name, value in flatten(results).items()]
    print(json.dumps(results) if as_json else format_table(rows))


def _format(value: Any) -> str:
    if isinstance(value, tuple):  # An interval.
        return " to ".join(map(_format, value))
    if isinstance(value, list):
        return format_words(value)
    return f"{value:.3f}" if isinstance(value, float) else format_value(value)


def format_words(words: Sequence[Any], most: int = 20) -> str:
    """Returns the first of `words`, and how many more there are."""
    return ", ".join(map(str, words[:most])) + (
        f" and {len(words) - most} more" * (len(words) > most)
    )


def json_lines(records: Iterable[Mapping[str, Any]]) -> str:
    """Returns `records` as JSON Lines."""
    return "".join(json.dumps(record) + "\n" for record in records)


def write_records(path: Path, records: Sequence[Mapping[str, Any]]) -> None:
    """Writes CSV or TSV if the name says so, and otherwise JSON Lines."""
    mark = DELIMITERS.get(path.suffix.lower())
    rows = [
        {
            k: json.dumps(v, ensure_ascii=False) if isinstance(v, list | tuple | dict) else v
            for k, v in each.items()
        }
        for each in (records if mark else ())
    ]
    write_text(path, format_csv(rows, delimiter=mark) if mark else json_lines(records))
    note_output(path)


def check_output(output: Path | None, inputs: Iterable[Path | None], run: Location | None) -> None:
    """Does `check_writable`, and refuses to replace labels too."""
    check_writable(output, inputs, run)
    if output and holds_labels(output):
        raise UsageError(
            f"{output} holds labels, or alignments that have been edited, and they would be lost. "
            "Choose another name, or delete that file."
        )


def check_writable(
    output: Path | None, inputs: Iterable[Path | None], run: Location | None
) -> None:
    """Raises `UsageError`, before the work, on an output that cannot or must not be written.

    It must not be one of `inputs`, or a file of the run in that folder, or of the run's data.
    """
    if output is None:
        return
    protected = list(filter(None, inputs))
    if run and not is_remote(run):
        saved = Run(folder) if is_run(folder := epath.Path(run)) else None
        protected += map(Path, own_paths(folder, saved.assets if saved else ()))
        fields = saved.config.get("data", {}).values() if saved else ()
        protected += [path for v in fields if isinstance(v, str) and (path := Path(v)).is_file()]
    for path in protected:
        is_same = path.is_file() and output.is_file() and output.samefile(path)
        if is_same or (path.name and output.resolve().is_relative_to(path.resolve())):
            raise UsageError(
                f"{output} is an input, and would be overwritten. Choose another name."
            )

    nearest = next(path for path in (output, *output.resolve().parents) if path.exists())
    if output.is_dir() or (nearest != output and not nearest.is_dir()):
        raise UsageError(
            f"{output} cannot be a file, given what {nearest} is. Choose another name."
        )
    if not os.access(nearest, os.W_OK):
        raise UsageError(f"{nearest} is read-only. Choose another place for {output.name}.")
