"""Keeps each validation example's scores at the steps that a sweep may rank a run by."""

import json
from collections.abc import Collection, Mapping
from typing import Any

from etils import epath

from experiments.runs.backlog import Records
from experiments.storage.files import write_bytes

SCORES = "validation-scores"


def write_scores(folder: epath.Path, scores: Mapping[int, Records]) -> None:
    """Writes the records of each step."""
    for step, records in scores.items():
        write_bytes(_path(folder, step), records.lines())


def delete_scores(folder: epath.Path, but: Collection[int]) -> None:
    """Deletes the records of every other step."""
    kept = {_path(folder, step).name for step in but}
    for path in (folder / SCORES).glob("*.jsonl"):
        if path.name not in kept:
            path.unlink()


def read_scores(folder: epath.Path, step: int) -> list[dict[str, Any]]:
    """Returns the records of `step`, or none if they were not kept or cannot be read."""
    try:
        return json.loads(f"[{','.join(_path(folder, step).read_text().splitlines())}]")
    except (OSError, ValueError):
        return []


def _path(folder: epath.Path, step: int) -> epath.Path:
    return folder / SCORES / f"{step}.jsonl"
