"""Draws where a model found each landmark, and the offset that it read from there."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Circle, FancyArrowPatch

from spatial.data.tasks import Cell

_COLORS = ("#6a1b9a", "#00695c", "#0d47a1", "#ad1457", "#795548", "#827717")
_FAINTEST = 0.3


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


def draw_mentions(axes: Axes, mentions: Sequence[Mention]) -> list[Line2D]:
    """Rings each landmark, with an arrow for its offset, and returns a legend's key for each.

    The first is drawn on top. The less one weighs beside the heaviest, the fainter it is.
    """
    axes.set_autoscale_on(False)  # An offset may point off the map.
    heaviest, keys = max((mention.weight for mention in mentions), default=0) or 1, []
    for index, (mention, color) in enumerate(zip(mentions, itertools.cycle(_COLORS))):
        label, (row, column), (down, across), weight = mention
        alpha = max((weight / heaviest) ** 2, _FAINTEST)
        style: dict[str, Any] = {
            "color": color,
            "alpha": alpha,
            "zorder": 4 - index / len(mentions),
        }
        inside = sum(earlier.landmark == mention.landmark for earlier in mentions[:index])
        ring = Circle((column, row), 0.6 + 0.1 * inside, fill=False, lw=1.6, **style)
        axes.add_patch(ring)
        if down or across:
            tail, head = (column, row), (column + across, row + down)
            arrow: dict[str, Any] = {"arrowstyle": "-|>", "mutation_scale": 14, "shrinkB": 0}
            axes.add_patch(FancyArrowPatch(tail, head, shrinkA=5, lw=2, **arrow, **style))
        name = f"{label}: {_describe_offset(down, across)}, weight {weight:.1f}"
        keys.append(Line2D([], [], marker="o", mfc="none", mew=2, ms=9, ls="", label=name, **style))
    return keys


def _describe_offset(down: int, across: int) -> str:
    steps = {"up": -down, "down": down, "left": -across, "right": across}
    return ", ".join(f"{n} {way}" for way, n in steps.items() if n > 0) or "no offset"
