"""Reads the ISI Language Grounding data of Bisk, Yuret and Marcu (2016).

A file has a line for each sequence of moves that builds a shape from blocks on a table. Each
instruction for a single move becomes a `Move`, or as in section 6.2 of Janner et al. a grid task.
"""

import dataclasses
import gzip
import json
import math
import os
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from spatial.data.moves import Move
from spatial.data.tasks import Task
from spatial.errors import InputError
from spatial.text.tokens import lemmatize

FILES = {"train": "trainset.json.gz", "validation": "devset.json.gz", "test": "testset.json.gz"}

_SINGLE_MOVE = "A0"
_NAMES = {
    "digit": [str(number) for number in range(1, 21)],
    "blank": ["block"] * 20,
    "logo": (
        "adidas,bmw,burger king,coca cola,esso,heineken,hp,mcdonalds,mercedes benz,nvidia,pepsi,"
        "shell,sri,starbucks,stella artois,target,texaco,toyota,twitter,ups"
    ).split(","),
}


def read_blocks(folder: str | os.PathLike[str], blank: bool = False) -> dict[str, list[Task]]:
    """Returns the `train`, `validation` and `test` tasks, with lemmatized instructions.

    An oracle names the block that moves, which is the agent, and the goal is where it ends. A
    task's `map` is its sequence, its `step` is its move's place there from 0, and its `group` is
    `digit`, `logo` or `blank`. The table is all grass, so only the goal pays.
    """

    def task(move: Move) -> Task:
        instruction = lemmatize(move.instruction, _NAMES["logo"])
        return dataclasses.replace(move.as_task(), instruction=instruction)

    return {split: [*map(task, moves)] for split, moves in read_moves(folder, blank).items()}


def read_moves(folder: str | os.PathLike[str], blank: bool = False) -> dict[str, list[Move]]:
    """Returns the `train`, `validation` and `test` moves, of the marked blocks or the blank."""
    names = {split: name.replace(".", "_blank.", blank) for split, name in FILES.items()}
    return {split: list(_read(Path(folder, name), split)) for split, name in names.items()}


def _read(path: Path, split: str) -> Iterator[Move]:
    try:
        lines = gzip.decompress(path.read_bytes()).splitlines()
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path} cannot be read ({error}). Download it again.") from None
    for number, line in enumerate(lines):
        origin = f"{path}, line {number + 1}"
        try:
            records = list(_records(json.loads(line), f"{split}-{number}"))
        except (LookupError, TypeError, ValueError) as error:
            raise InputError(
                f"{origin}: not a sequence of the blocks data ({error!r}). Download it again."
            ) from None
        yield from (Move.from_record(record, origin) for record in records)


def _records(sequence: Mapping[str, Any], name: str) -> Iterator[dict[str, Any]]:
    names = _NAMES[sequence["decoration"]]
    moves = [note for note in sequence["notes"] if note["type"] == _SINGLE_MOVE]
    for move in sorted(moves, key=lambda note: note["start"]):
        before, after = sequence["states"][move["start"]], sequence["states"][move["finish"]]
        shifts = [math.dist(a, b) for a, b in zip(before, after, strict=True)]
        moved = shifts.index(max(shifts))
        for index, text in enumerate(move["notes"]):
            yield {
                "id": f"{name}-{move['start']}-{index}",
                "instruction": text,
                "blocks": [(names[i], *place) for i, place in enumerate(before)],
                "source": moved,
                "target": after[moved],
                "side_length": sequence.get("side_length", Move.side_length),
                "map": name,
                "group": sequence["decoration"],
                "step": move["start"],
            }
