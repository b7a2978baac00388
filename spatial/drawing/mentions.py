"""Draws where a model found each landmark, and the offset that it read from there."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from matplotlib.axes import Axes
from matplotlib.patches import Circle, FancyArrowPatch

from spatial.data.tasks import Cell

_COLORS = ("#6a1b9a", "#00695c", "#0d47a1", "#ad1457", "#795548")
_FAINTEST = 0.35


class Mention(NamedTuple):
    """Words that name a landmark, its cell, and the rows and the columns to go from there."""

    label: str
    landmark: Cell
    offset: tuple[int, int]
    weight: float = 1.0


def read_mentions(explanation: Mapping[str, Any]) -> list[Mention]:
    """Returns the `mentions` of `Agent.explain` that have a landmark and an offset, by weight.

    A mention whose `relations` give its offset no weight, as "nearest" may, has the offset (0, 0).
    """
    given, mentions = explanation.get("mentions"), []
    for label, each in given.items() if isinstance(given, Mapping) else ():
        if isinstance(each, Mapping) and {"landmark", "offset"} <= each.keys():
            counts = explanation.get("relations", {}).get(label, {}).get("offset", 1) > 0
            offset = tuple(each["offset"]) if counts else (0, 0)
            mentions.append(
                Mention(label, tuple(each["landmark"]), offset, each.get("weight", 1.0))
            )
    return sorted(mentions, key=lambda mention: -mention.weight)


def draw_mentions(axes: Axes, mentions: Sequence[Mention]) -> None:
    """Rings each landmark, with an arrow for its offset. A mention of little weight is fainter."""
    axes.set_autoscale_on(False)  # An offset may point off the map.
    for index, (mention, color) in enumerate(zip(mentions, itertools.cycle(_COLORS))):
        label, (row, column), (down, across), weight = mention
        style: dict[str, Any] = {"color": color, "lw": 2, "zorder": 4}
        style["alpha"] = min(max(weight, _FAINTEST), 1)
        inside = sum(earlier.landmark == mention.landmark for earlier in mentions[:index])
        name = f"{label}: {_describe_offset(down, across)}, weight {weight:.2f}"
        ring = Circle((column, row), 0.56 + 0.1 * inside, fill=False, label=name, **style)
        axes.add_patch(ring)
        if down or across:
            ends = (column, row), (column + across, row + down)
            axes.add_patch(
                FancyArrowPatch(*ends, arrowstyle="-|>", mutation_scale=16, patchA=ring, **style)
            )


def _describe_offset(down: int, across: int) -> str:
    steps = {"up": -down, "down": down, "left": -across, "right": across}
    return " and ".join(f"{n} {way}" for way, n in steps.items() if n > 0) or "no offset"
