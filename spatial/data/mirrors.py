"""Mirror images of tasks, which give up to four times as many to train on."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import TypeVar

from spatial.data.tasks import Cell, Task
from spatial.text.mirroring import HORIZONTAL, VERTICAL, mirror_text
from spatial.text.tokens import tokenize

Example = TypeVar("Example")


def with_mirrors(
    examples: Sequence[Example], mirror: Callable[[Example, int], Example | None]
) -> list[Example]:
    """Returns `examples`, and their images along either axis and both, wherever there is one."""
    found = list(examples)
    for axis in (HORIZONTAL, VERTICAL):
        found += [image for each in found if (image := mirror(each, axis))]
    return found


def mirror_task(task: Task, axis: int) -> Task | None:
    """Returns the task reversed along `axis`, if its instruction can safely be.

    With a heading it cannot, since "left" may then mean the agent's.
    """
    if task.agent_heading or task.goal_heading:
        return None
    names = tokenize(" ".join(task.kinds))
    if (instruction := mirror_text(task.instruction, axis, names)) is None:
        return None

    def image(cell: Cell) -> Cell:
        place = task.shape[axis] - 1 - cell[axis]
        return (place, cell[1]) if axis == VERTICAL else (cell[0], place)

    return dataclasses.replace(
        task,
        instruction=instruction,
        terrain=task.terrain[::-1] if axis == VERTICAL else tuple(r[::-1] for r in task.terrain),
        objects=tuple((name, *image((r, c)), *more) for name, r, c, *more in task.objects),
        goal=task.goal and image(task.goal),
        goals=task.goals and tuple(map(image, task.goals)),
        via=task.via and tuple(map(image, task.via)),
        agent=task.agent and image(task.agent),
    )
