"""`groundlab inspect`."""

import argparse
import json
import logging
import textwrap
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from etils import epath

from experiments.analysis.inspection import as_json, compare_runs, describe_run
from experiments.errors import UsageError
from experiments.formatting import format_table, format_value
from experiments.registry import flatten
from experiments.runs.folder import Run, is_run
from experiments.runs.loading import SavedRun, load_run

_LOG = logging.getLogger(__name__)


def run(args: argparse.Namespace) -> None:
    """Shows a run at one step, how it differs from another, or what it makes of an example."""
    if not args.input and (args.id is not None or args.encoding):
        raise UsageError("--id and --encoding are about a file of examples. Give it as --input.")
    saved = load_run(args.run, args.step)
    example = _explain_example(saved, args)
    if saved.missing:
        _LOG.warning("%s What the model has learned is left out.", saved.missing)
    description = describe_run(saved, args.instruction) | example
    if args.diff:
        is_step = (args.diff.isdecimal() or args.diff == "best") and not is_run(
            epath.Path(args.diff)
        )
        other = (
            load_run(args.run, args.diff)
            if is_step
            else load_run(epath.Path(args.diff).expanduser(), args.diff_step)
        )
        description["diff"] = compare_runs(saved, other) | _explain_example(other, args)
    if args.json:
        print(json.dumps(description))
        return
    sections = _differences(description["diff"]) if args.diff else {}
    for title, each in (("Example", description), ("The other's", description.get("diff", {}))):
        sections |= {title: "\n".join(_learned(each["example"]))} if "example" in each else {}
    print(format_table([[key, description[key]] for key in ("run", "step", "steps", "best_step")]))
    for title, text in (sections or _overview(description)).items():
        print(f"\n{title}\n{textwrap.indent(text or 'none', '  ')}")


def _explain_example(saved: SavedRun, args: argparse.Namespace) -> dict[str, Any]:
    if not args.input:
        return {}
    run, asked = Run(saved.folder), (args.input, args.encoding, args.id, args.instruction)
    return {"example": as_json(run.system.explain_example(run.load(saved.step), *asked))}


def _overview(description: Mapping[str, Any]) -> dict[str, str]:
    provenance = description["provenance"]
    launches = {f"launch {i}": launch for i, launch in enumerate(provenance["launches"])}
    return {
        "Validation": _fields(description["validation"]),
        "Config": _fields(description["config"]),
        "Provenance": _fields({"data": provenance["data_checksums"], **launches}),
        "Parameters": _records(description["parameters"]),
        "Optimizer": _records(description["optimizer"]),
        "Learned": "\n".join(_learned(description["learned"])),
    }


def _differences(diff: Mapping[str, Any]) -> dict[str, str]:
    def pairs(values: Mapping[str, Any]) -> str:
        return _records({k: {"this": a, "other": b} for k, (a, b) in values.items()})

    return {
        "Compared with": f"{diff['run']} at step {diff['step']}",
        "Config": pairs(diff["config"]),
        "Validation": pairs(diff["validation"]),
        "Parameters": _records(diff["parameters"]),
    }


def _fields(nested: Mapping[str, Any]) -> str:
    return format_table(list(flatten(nested).items()))


def _records(records: Mapping[str, Mapping[str, Any]]) -> str:
    header = [["", *record] for record in records.values()][:1]
    return format_table(header + [[name, *record.values()] for name, record in records.items()])


def _learned(learned: Mapping[str, Any]) -> Iterator[str]:
    """Yields lines: a grid for a matrix, a table for records, and one line for anything else."""
    for name, value in learned.items():
        if isinstance(value, Mapping) and any(
            isinstance(v, Mapping | list) for v in value.values()
        ):
            yield name
            yield textwrap.indent("\n".join(_learned(value)), "  ")
        elif isinstance(value, Mapping):
            yield f"{name}: {', '.join(f'{k} {_weight(v)}' for k, v in value.items()) or '-'}"
        elif value and isinstance(value, list) and all(isinstance(v, Mapping) for v in value):
            keys = [*dict.fromkeys(k for row in value for k, v in row.items() if v is not None)]
            yield name
            yield textwrap.indent(format_table([keys, *([*map(r.get, keys)] for r in value)]), "  ")
        elif not _is_array(value):
            yield f"{name}: {format_value(value if value != [] else None)}"
        elif np.ndim(value) == 2:
            yield name
            yield from ("".join(f"{v:7.2f}" for v in row) for row in np.array(value, float))
        else:
            yield f"{name}: of shape {np.shape(value)}, which --json gives in full"


def _is_array(value: Any) -> bool:
    """Returns whether `value` is a grid of numbers with two axes or more."""
    try:
        return np.array(value, float).ndim >= 2
    except (TypeError, ValueError):
        return False


def _weight(value: Any) -> str:
    return value if isinstance(value, str) else f"{value or 0:.2f}"
