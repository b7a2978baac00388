"""The paper's pictures of predictions, by each row's first seed. One that lacks runs is `None`."""

import textwrap
from collections.abc import Sequence

import jax
import numpy as np
from matplotlib.figure import Figure

from experiments.tools.paper.rows import Place, Row, select
from spatial import Task, value_iteration
from spatial.data.encoding import encode_worlds
from spatial.drawing.figure import draw_map, draw_values
from spatial.text.tokens import tokenize

_PANEL = 2.3  # Inches.


def side_by_side(rows: Sequence[Row]) -> Figure | None:
    """Figure 6: one instruction of each kind on different maps, by the models of Table 2."""
    place = Place(data="puddleworld", subset="combined")
    found = select(rows, place, method="reward")
    if not (found := found + select(rows, place, model="planner", method="belief")):
        return None
    groups = ([t for t in found[0].tasks if t.group == group] for group in ("local", "global"))
    return _gallery([task for tasks in groups for task in same_words(tasks)[:2]], found)


def same_words(tasks: Sequence[Task]) -> list[Task]:
    """Returns a task for each map and goal of the instruction that has the most of them."""
    alike: dict[tuple[str, ...], list[Task]] = {}
    for task in tasks:
        kept = alike.setdefault(tuple(tokenize(task.instruction)), [])
        if all(task.map != other.map and task.goal != other.goal for other in kept):
            kept.append(task)
    return max(alike.values(), key=len, default=[])


def worst_failures(rows: Sequence[Row]) -> Figure | None:
    """Figure 7: where the value map, learning from reward, has the highest MSE, on two maps."""
    found = select(rows, data="puddleworld", method="reward", subset="combined", model="value_map")
    if not found:
        return None
    (row,), worst = found, dict[object, Task]()
    errors = np.array([record["mse"] for record in row.setting.scores.records[0].values()])
    for task in (row.tasks[index] for index in np.argsort(-errors, kind="stable")):
        worst.setdefault(task.map, task)
    return _gallery([*worst.values()][:2], found)


def blocks(rows: Sequence[Row]) -> Figure | None:
    """Figure 9a-c: three random tasks."""
    found = [
        *select(rows, data="blocks", model="value_map")[:1],
        *select(rows, data="blocks", model="planner"),
    ]
    if not found:
        return None
    drawn = np.random.default_rng(0).permutation(len(found[0].tasks))[:3]
    return _gallery([found[0].tasks[index] for index in drawn], found, scale=1.4)


def _gallery(tasks: Sequence[Task], rows: Sequence[Row], scale: float = 1.0) -> Figure:
    """Gives each task a strip: its map, its true values, and each row's, on the true scale."""
    maps = {"true values": list(np.asarray(jax.vmap(value_iteration)(encode_worlds(tasks))))}
    for row in rows:
        maps[str(row.place.model)] = [each.values for each in row.setting.models[0].predict(tasks)]

    side = _PANEL * scale
    figure = Figure(
        figsize=(side * (1 + len(maps)), (side + 0.55) * len(tasks)), layout="constrained"
    )
    strips = figure.subfigures(len(tasks), squeeze=False)[:, 0]
    for index, (task, strip) in enumerate(zip(tasks, strips, strict=True)):
        title = textwrap.fill(task.instruction, round(12 * figure.get_figwidth()))
        strip.suptitle(title, fontsize=10, parse_math=False)
        first, *others = strip.subplots(1, 1 + len(maps), subplot_kw={"xticks": [], "yticks": []})
        draw_map(first, task, points=66 * side)
        true = maps["true values"][index]
        for axes, (name, values) in zip(others, maps.items(), strict=True):
            draw_values(axes, task, values[index], limits=(true.min(), true.max()))
            axes.set_xlabel(name, fontsize=9)
    return figure
