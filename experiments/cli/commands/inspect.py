"""`groundlab inspect`."""

import argparse
import json
import logging
import textwrap
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from etils import epath

from experiments.registry import flatten
from experiments.reports.inspection import compare_runs, describe_run
from experiments.reports.tables import format_table, format_value
from experiments.runs.folder import is_run
from experiments.runs.loading import load_run

_LOG = logging.getLogger(__name__)


def run(args: argparse.Namespace) -> None:
    """Shows a run at one step, or how it differs from another step or run."""
    saved = load_run(args.run, args.step)
    if saved.missing:
        _LOG.warning("%s What the model has learned is left out.", saved.missing)
    description = describe_run(saved, args.instruction)
    if args.diff:
        is_step = (args.diff.isdecimal() or args.diff == "best") and not is_run(
            epath.Path(args.diff)
        )
        other = (
            load_run(args.run, args.diff)
            if is_step
            else load_run(epath.Path(args.diff).expanduser(), args.diff_step)
        )
        description["diff"] = compare_runs(saved, other)
    if args.json:
        print(json.dumps(description))
        return
    sections = _differences(description["diff"]) if args.diff else _overview(description)
    print(format_table([[key, description[key]] for key in ("run", "step", "steps", "best_step")]))
    for title, text in sections.items():
        print(f"\n{title}\n{textwrap.indent(text or 'none', '  ')}")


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
    """Yields lines: a grid for a matrix, and one line for a list or for weights by name."""
    for name, value in learned.items():
        if isinstance(value, Mapping) and any(
            isinstance(v, Mapping | list) for v in value.values()
        ):
            yield name
            yield textwrap.indent("\n".join(_learned(value)), "  ")
        elif isinstance(value, Mapping):
            yield f"{name}: {', '.join(f'{k} {_weight(v)}' for k, v in value.items()) or '-'}"
        elif np.ndim(value) == 2:
            yield name
            yield from ("".join(f"{v:7.2f}" for v in row) for row in np.array(value, float))
        elif np.ndim(value) > 2:
            yield f"{name}: of shape {np.shape(value)}, which --json gives in full"
        else:
            yield f"{name}: {format_value(value if value != [] else None)}"


def _weight(value: Any) -> str:
    return value if isinstance(value, str) else f"{value or 0:.2f}"
