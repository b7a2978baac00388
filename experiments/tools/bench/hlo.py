"""Counts, in the text of a compiled program, what decides its speed on a GPU."""

import math
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

_COMPUTATION = re.compile(r"^(ENTRY )?%?([\w.-]+) [^\n]*\{\n(.*?)^\}", re.MULTILINE | re.DOTALL)
_KERNEL = re.compile(r" (?:fusion|custom-call|copy|sort)\(")
_SHAPE = re.compile(r"%?([\w.-]+) = \w+\[([\d,]*)\]")
_LARGE = 100  # A scatter to fewer places than this is over at once, however they collide.


class _Block(NamedTuple):
    """The entry, or a loop's body. Its `kernels` leave out those of its loops."""

    kernels: int
    trips: int | None  # `None` if the host must read the loop's condition.
    runs: int  # In one call, if an unknown loop goes round once.


def describe_hlo(text: str, steps: int = 1) -> dict[str, Any]:
    """Returns the kernels of a step and of a call, the waits for the host, and the large scatters.

    A step is the largest body of a loop of `steps` trips, or else the entry. A scatter is
    contended if it adds to places that may repeat, which takes atomic operations.
    """
    found = _COMPUTATION.findall(text)
    bodies = {name: body for _, name, body in found}
    entry, *loops = _blocks(next(name for is_entry, name, _ in found if is_entry), bodies, 1, 1)
    stepping = [each.kernels for each in loops if each.trips == steps > 1]
    scatters = [each for each in _scatters(text, bodies) if each["places"] >= _LARGE]
    return {
        "kernels_per_step": max(stepping, default=entry.kernels),
        "kernels_per_call": sum(each.kernels * each.runs for each in (entry, *loops)),
        "unknown_loops": sum(each.trips is None for each in loops),
        "branches": text.count(" conditional("),
        "large_scatters": len(scatters),
        "contended_scatters": sum(each["contended"] for each in scatters),
        "scatters": scatters,
    }


def _blocks(name: str, bodies: dict[str, str], trips: int | None, runs: int) -> Iterator[_Block]:
    """Yields a computation, with what it calls or branches to, and then the loops within."""
    lines = list(_lines(name, bodies))
    yield _Block(sum(bool(_KERNEL.search(line)) for line in lines), trips, runs)
    for line in lines:
        if " while(" in line:
            known = re.search(r'"known_trip_count":\{"n":"(\d+)"', line)
            count, (body,) = int(known[1]) if known else None, re.findall(r"body=%?([\w.-]+)", line)
            yield from _blocks(body, bodies, count, runs * (count or 1))


def _lines(name: str, bodies: dict[str, str]) -> Iterator[str]:
    for line in bodies[name].splitlines():
        yield line
        if re.search(r" (conditional|call)\(", line):
            for called in re.findall(r"(?:_computations?=\{?|to_apply=)([%\w., -]+)", line):
                for each in re.findall(r"%([\w.-]+)", called):
                    yield from _lines(each, bodies)


def _scatters(text: str, bodies: dict[str, str]) -> Iterator[dict[str, Any]]:
    shapes = {name: [*map(int, re.findall(r"\d+", dims))] for name, dims in _SHAPE.findall(text)}
    for line in text.splitlines():
        if call := re.search(r" scatter\(%?([\w.-]+), %?([\w.-]+),.*to_apply=%?([\w.-]+)", line):
            table, indices, combiner = call.groups()
            axis = int(re.findall(r"index_vector_dim=(\d+)", line)[0])
            yield {
                "places": math.prod(size for at, size in enumerate(shapes[indices]) if at != axis),
                "shape": shapes[table],
                "contended": " add(" in bodies[combiner] and "unique_indices=true" not in line,
            }
