"""Reads the ISI Language Grounding data of Bisk, Yuret and Marcu (2016) as grid tasks.

A file has a line for each sequence of moves that builds a shape from blocks on a table. As in
section 6.2 of Janner et al., each instruction for a single move becomes a task. An oracle names
the block that moves, which is the agent, and the goal is where that block ends.
"""

import gzip
import json
import os
import zlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from spatial.data.tasks import GRASS, Cell, Task
from spatial.errors import InputError
from spatial.text.tokens import lemmatize

FILES = {"train": "trainset.json.gz", "validation": "devset.json.gz", "test": "testset.json.gz"}

_SIZE = 13
_SINGLE_MOVE = "A0"
_NAMES = {
    "digit": [str(number) for number in range(1, 21)],
    "logo": (
        "adidas,bmw,burger king,coca cola,esso,heineken,hp,mcdonalds,mercedes benz,nvidia,pepsi,"
        "shell,sri,starbucks,stella artois,target,texaco,toyota,twitter,ups"
    ).split(","),
}


def read_blocks(folder: str | os.PathLike[str]) -> dict[str, list[Task]]:
    """Returns the `train`, `validation` and `test` tasks, with lemmatized instructions.

    A task's `map` is its sequence, its `step` is its move's place there from 0, and its `group`
    is `digit` or `logo`. The table is all grass, so only the goal pays.
    """
    return {split: list(_read(Path(folder, name), split)) for split, name in FILES.items()}


def _read(path: Path, split: str) -> Iterator[Task]:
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
        yield from (Task.from_record(record, origin) for record in records)


def _records(sequence: Mapping[str, Any], name: str) -> Iterator[dict[str, Any]]:
    names = _NAMES[sequence["decoration"]]
    moves = [note for note in sequence["notes"] if note["type"] == _SINGLE_MOVE]
    for move in sorted(moves, key=lambda note: note["start"]):
        before, after = sequence["states"][move["start"]], sequence["states"][move["finish"]]
        (moved,) = (i for i, (a, b) in enumerate(zip(before, after, strict=True)) if a != b)
        for index, text in enumerate(move["notes"]):
            yield {
                "id": f"{name}-{move['start']}-{index}",
                "terrain": [GRASS * _SIZE] * _SIZE,
                "objects": [(names[i], *_cell(place)) for i, place in enumerate(before)],
                "instruction": lemmatize(text, _NAMES["logo"]),
                "goal": _cell(after[moved]),
                "map": name,
                "group": sequence["decoration"],
                "agent": _cell(before[moved]),
                "step": move["start"],
            }


def _cell(place: Sequence[float]) -> Cell:
    """The table spans -1 to 1, and z points away from the viewer."""
    x, _, z = place
    last = _SIZE - 1
    return last - round((z + 1) * last / 2), round((x + 1) * last / 2)
