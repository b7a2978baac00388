"""The built-in synthetic data: generated maps, with instructions put into words by templates."""

import dataclasses
import functools
import random

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, PRNGKeyArray

from spatial.data.encoding import require_room
from spatial.data.layouts import KINDS, UNIQUE, Reference, generate_layout, generate_reference
from spatial.data.tasks import LONGEST_SIDE, Task, format_terrain
from spatial.data.walls import WALLS
from spatial.errors import require, require_choice

_VERBS = ("go to", "reach", "move to")
_NOUNS = ("cell", "square")
_NUMBERS = {1: "one", 2: "two"}
_ORDERS = (
    "{go} the {a} and then the {b}",
    "{go} the {a} before you {go} the {b}",
    "after you {go} the {a}, {go} the {b}",
    "{go} the {b} after the {a}",
    "{go} the {b}, but first {go} the {a}",
    "before you {go} the {b}, {go} the {a}",
)
# The next two are in the order of `MOVES`.
_RELATIONS = ("above", "below", "left of", "right of")
_SUPERLATIVES = (
    ("northernmost", "topmost"),
    ("southernmost", "bottommost"),
    ("westernmost", "leftmost"),
    ("easternmost", "rightmost"),
)


def generate_tasks(
    seed: int,
    maps: int,
    *,
    subset: str = "combined",
    instructions_per_map: int = 10,
    height: int = 10,
    width: int = 10,
    walls: str = "none",
    any_goals: float = 0.0,
    ordered: float = 0.0,
) -> list[Task]:
    """Returns synthetic tasks, map by map. A map and its tasks depend on `seed` and its number.

    `subset` is `local`, `global`, or `combined` for each in turn. `walls` is `none`, `rooms` or
    `maze`. A share `any_goals` of the instructions are like "go to any tree", and a share
    `ordered` like "go to the star and then the heart". Each other means exactly one cell. Every
    goal is on grass, and can be reached from every open cell.
    """
    kinds = {"local": [False], "global": [True], "combined": [False, True]}
    require_choice("subset", subset, kinds)
    require(
        max(height, width) <= LONGEST_SIDE,
        f"The map is {height}x{width}, and the limit is {LONGEST_SIDE} a side. Make it smaller.",
    )
    require_choice("walls", walls, WALLS)
    require(walls == "none" or min(height, width) >= 6, "walls need a map of 6x6 or more.")
    for name, share in {"any_goals": any_goals, "ordered": ordered}.items():
        require(0 <= share <= 1, f"{name} is {share}. It must be from 0 to 1.")
    require_room(maps * instructions_per_map, height, width)
    is_global = np.resize(kinds[subset], instructions_per_map)
    drawn = jax.device_get(_draw(jax.random.key(seed), is_global, maps, height, width, walls))

    tasks = []
    for number, (closed, water, objects, *references) in enumerate(zip(*drawn, strict=True)):
        wording = random.Random(f"{seed}-{number}")
        terrain = format_terrain(water, closed)
        placed = tuple((KINDS[k], row, column) for k, row, column in np.argwhere(objects).tolist())
        for index, reference in enumerate(map(Reference, *references)):
            tasks.append(
                Task(
                    id=f"generated-{number}-{index}",
                    terrain=terrain,
                    objects=placed,
                    instruction=_describe(reference, is_global[index], wording),
                    goal=(int(reference.goal[0]), int(reference.goal[1])),
                    map=f"generated-{number}",
                    group="global" if is_global[index] else "local",
                )
            )
            if any_goals and wording.random() < any_goals:
                tasks[-1] = _to_any(tasks[-1], wording)
            elif ordered and wording.random() < ordered:
                tasks[-1] = _in_order(tasks[-1], wording)
    return tasks


def _to_any(task: Task, wording: random.Random) -> Task:
    names = [name for name, _, _ in task.objects]
    kind = wording.choice([name for name in KINDS if names.count(name) > 1])
    goals = tuple((row, column) for name, row, column in task.objects if name == kind)
    instruction = f"{wording.choice(_VERBS)} any {kind}"
    return dataclasses.replace(task, instruction=instruction, goal=None, goals=goals)


def _in_order(task: Task, wording: random.Random) -> Task:
    cells = {name: (row, column) for name, row, column in task.objects}
    first, last = wording.sample(UNIQUE, 2)
    instruction = wording.choice(_ORDERS).format(go=wording.choice(_VERBS), a=first, b=last)
    return dataclasses.replace(task, instruction=instruction, via=(cells[first],), goal=cells[last])


@functools.partial(jax.jit, static_argnames=("maps", "height", "width", "style"))
def _draw(
    key: PRNGKeyArray, is_global: Bool[Array, "I"], maps: int, height: int, width: int, style: str
) -> tuple[Array, ...]:
    """Returns each map's walls, and then the fields of its `Layout` and of its `Reference`s."""

    def draw_map(number: Array) -> tuple[Array, ...]:
        keys = jax.random.split(jax.random.fold_in(key, number), 1 + len(is_global))
        walls = WALLS[style](jax.random.fold_in(keys[0], 3), height, width)
        layout = generate_layout(keys[0], height, width, walls)
        no_goal = layout._replace(water=layout.water | walls)
        references = jax.vmap(generate_reference, (0, None, 0))(keys[1:], no_goal, is_global)
        return walls, *layout, *references

    return jax.lax.map(draw_map, jnp.arange(maps))


def _describe(reference: Reference, is_global: bool, wording: random.Random) -> str:
    def landmark(index: int) -> str:
        name = KINDS[reference.kinds[index]]
        superlative = wording.choice(_SUPERLATIVES[reference.extremes[index]])
        return f"the {superlative} {name}" if is_global else f"the {name}"

    def placement(index: int) -> str:
        rows, columns = reference.offsets[index].tolist()
        steps = [
            f"{_NUMBERS[abs(count)]} {_RELATIONS[2 * axis + (count > 0)]}"
            for axis, count in enumerate((rows, columns))
            if count
        ]
        return f"{' and '.join(steps)} {landmark(index)}"

    verb = wording.choice(_VERBS)
    if reference.category == 0:
        return f"{verb} {landmark(0)}"
    placements = " and ".join(placement(index) for index in range(reference.category))
    return f"{verb} the {wording.choice(_NOUNS)} {placements}"
