"""Reads SAIL's route instructions. Of each path, only the first state and the last are kept.

A map of corridors becomes a grid in which every other row and column holds junctions. A corridor
is the cell between two, with its floor and its wall's pictures as attributes, and the rest is wall.
"""

import ast
import os
import xml.etree.ElementTree as ET
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from spatial.data.tasks import Task, format_terrain
from spatial.errors import InputError

MAPS = ("grid", "jelly", "l")

_HEADINGS = {0: "north", 90: "east", 180: "south", 270: "west", -1: None}


def read_sail(folder: str | os.PathLike[str], name: str = "SingleSentence") -> list[Task]:
    """Returns the tasks of the file `name`.xml, such as `Paragraph_Mandarin`.

    A task's `group` is its map. Its `map`, by which intervals resample, is its paragraph. Five
    paragraphs were not translated, and Mandarin leaves those out.
    """
    maps = {each: _read_map(Path(folder, f"map-{each}.xml")) for each in MAPS}
    return [*_read_routes(Path(folder, f"{name}.xml"), maps)]


def _read_routes(path: Path, maps: dict[str, Any]) -> Iterator[Task]:
    for example in _parse(path):
        where = example.attrib["map"].lower().removesuffix("0")
        (corner, layout), states = (
            maps[where],
            ast.literal_eval(example.findtext("path", "").strip()),
        )
        paragraph, _, step = example.attrib["id"].partition("-")
        record = {"id": example.attrib["id"], "map": paragraph, "group": where, **layout}
        record["instruction"] = " ".join(example.findtext("instruction", "").split())
        record["step"] = int(step) if step else None
        for key, (x, y, degrees) in {"agent": states[0], "goal": states[-1]}.items():
            record |= {key: _cell(x, y, corner), f"{key}_heading": _HEADINGS[degrees]}
        if record["instruction"]:
            yield Task.from_record(record, f"{path}, example {record['id']}")


def _read_map(path: Path) -> tuple[Any, dict[str, Any]]:
    """Returns the least x and y, and the `terrain` and the `objects` of a task."""
    root = _parse(path)
    items = {(int(n.attrib["x"]), int(n.attrib["y"])): n.get("item") for n in root.iter("node")}
    corner = np.min([*items], axis=0)
    objects: list[Any] = [(item, *_cell(x, y, corner)) for (x, y), item in items.items() if item]
    cells = [_cell(x, y, corner) for x, y in items]
    for edge in root.iter("edge"):
        x, y = np.mean([ast.literal_eval(edge.attrib[end]) for end in ("node1", "node2")], axis=0)
        cells.append(_cell(x, y, corner))
        objects.append(("hall", *cells[-1], {key: edge.get(key) for key in ("floor", "wall")}))
    walls = np.ones(np.max(cells, axis=0) + 1, bool)
    walls[*np.transpose(cells)] = False
    return corner, {
        "terrain": [*map(str, format_terrain(np.zeros_like(walls), walls))],
        "objects": objects,
    }


def _cell(x: float, y: float, corner: Any) -> tuple[int, int]:
    return int(2 * (y - corner[1])), int(2 * (x - corner[0]))


def _parse(path: Path) -> ET.Element:
    try:
        return ET.parse(path).getroot()
    except (OSError, ET.ParseError) as error:
        raise InputError(f"{path}: {error}. Fetch the data set again.") from None
