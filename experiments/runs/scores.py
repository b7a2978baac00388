"""Keeps each validation example's scores at the steps that a sweep may rank a run by."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from etils import epath

from experiments.runs.logs import best_first, read_history
from experiments.storage.files import write_text
from experiments.systems.base import Objective

SCORES = "validation-scores"


def keep_scores(
    folder: epath.Path,
    step: int,
    records: Sequence[Mapping[str, Any]],
    objectives: Sequence[Objective],
) -> None:
    """Writes the latest step's records, and deletes those of steps that are best by no metric."""
    lines = (json.dumps(record, default=lambda array: array.tolist()) for record in records)
    write_text(_path(folder, step), "\n".join(lines) + "\n")
    history = read_history(folder)
    best = [row["step"] for each in objectives for row in best_first(history, each)[:1]]
    kept = {_path(folder, each).name for each in (step, *best)}
    for path in (folder / SCORES).glob("*.jsonl"):
        if path.name not in kept:
            path.unlink()


def read_scores(folder: epath.Path, step: int) -> list[dict[str, Any]]:
    """Returns the records of `step`, or none if they were not kept or cannot be read."""
    try:
        return [*map(json.loads, _path(folder, step).read_text().splitlines())]
    except (OSError, ValueError):
        return []


def _path(folder: epath.Path, step: int) -> epath.Path:
    return folder / SCORES / f"{step}.jsonl"
