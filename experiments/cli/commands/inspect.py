"""`groundlab inspect`."""

import argparse
import json
import logging
import textwrap
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from etils import epath

from experiments.analysis.comparing import find_flips
from experiments.analysis.inspection import as_json, compare_runs, describe_run
from experiments.analysis.settings import Setting
from experiments.errors import UsageError, mistakes
from experiments.formatting import format_table, format_value
from experiments.registry import flatten
from experiments.runs.failures import FAILED
from experiments.runs.folder import Run, is_run
from experiments.runs.loading import SavedRun, load_run

_LOG = logging.getLogger(__name__)
_FLIPS = 10  # That are printed each way. The JSON has all.


def run(args: argparse.Namespace) -> None:
    """Shows a run at one step, how it differs from another, or what it makes of an example."""
    if not args.input and (args.id is not None or args.encoding):
        raise UsageError("--id and --encoding are about a file of examples. Give it as --input.")
    own = Run(args.run, tolerant=True)
    step = args.step or (FAILED if own.failed_step() and not own.checkpoints.steps() else None)
    saved = load_run(args.run, step)
    example = _explain_example(saved, args)
    if saved.missing:
        _LOG.warning("%s What the model has learned is left out.", saved.missing)
    description = describe_run(saved, args.instruction) | example
    if args.diff:
        is_step = args.diff.isdecimal() or args.diff in ("best", FAILED)
        theirs = epath.Path(args.diff).expanduser(), args.diff_step
        if is_step and not is_run(epath.Path(args.diff)):
            theirs = args.run, args.diff
        other = load_run(*theirs)
        flips = _find_flips(theirs, (args.run, step), args)
        description["diff"] = compare_runs(saved, other) | _explain_example(other, args) | flips
    if args.json:
        print(json.dumps(description))
        return
    sections = _differences(description["diff"]) if args.diff else {}
    for title, each in (("Example", description), ("The other's", description.get("diff", {}))):
        sections |= {title: "\n".join(_learned(each["example"]))} if "example" in each else {}
    if failure := description["failure"]:
        print(f"What happened\n{textwrap.indent(_failure(failure), '  ')}\n")
    print(format_table([[key, description[key]] for key in ("run", "step", "steps", "best_step")]))
    for title, text in (sections or _overview(description)).items():
        print(f"\n{title}\n{textwrap.indent(text or 'none', '  ')}")


def _explain_example(saved: SavedRun, args: argparse.Namespace) -> dict[str, Any]:
    if not args.input:
        return {}
    run, asked = Run(saved.folder), (args.input, args.encoding, args.id, args.instruction)
    return {"example": as_json(run.system.explain_example(saved.trained, *asked))}


def _find_flips(before: Any, after: Any, args: argparse.Namespace) -> dict[str, Any]:
    """The rest of a diff needs no data, and stands without this."""
    examples = args.input or "validation"
    unavailable: tuple[type[Exception], ...] = (*mistakes(), OSError)
    try:
        both = [Setting("", [Run(x)], examples, args.encoding, at) for x, at in (before, after)]
        return {"flips": as_json(find_flips(*both))}
    except unavailable as error:
        _LOG.warning("No flipped examples are listed: %s", error)
        return {"flips": None}


def _failure(failure: Mapping[str, Any]) -> str:
    parts = [textwrap.fill(f"{failure['status'].capitalize()}. {failure['message']}", 98)]
    if arrays := failure.get("arrays"):
        parts.append(f"The norms of the arrays that went wrong first, by step:\n{_records(arrays)}")
    if history := failure.get("history"):
        header = [*history[-1]]
        parts.append(format_table([header, *([*map(row.get, header)] for row in history)]))
        parts.append("--step=failed opens the failing state.")
    return "\n\n".join([*parts, *filter(None, [failure.get("traceback")])])


def _flips(flips: Mapping[str, Any] | None) -> str:
    if not flips:
        return ""
    ways, keys = ("better", "worse"), ("id", "before", "after", "text")
    rows = [[way, *map(each.get, keys)] for way in ways for each in flips[way]["examples"][:_FLIPS]]
    counts = " and ".join(f"{flips[way]['count']} got {way}" for way in ways)
    table = format_table([["", "id", "other", "this", ""], *rows]) if rows else ""
    return f"By {flips['metric']}, from the other to this, {counts}.\n{table}".strip()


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
        "Flips": _flips(diff["flips"]),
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
