"""What a model's maps say about a task, as arrays and as the record that `predict` writes."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from spatial.data.tasks import HEADINGS, Cell, Task
from spatial.text.vocabulary import Vocabulary, refusal


class Route(NamedTuple):
    """What more a prediction says where a state is more than a cell."""

    via: tuple[Cell, ...]  # The cells to visit first, in order.
    heading: str | None  # To end with, if the agent has one.
    values: Float[np.ndarray, "H W L"]
    env: Any = None  # In which `values` were planned.


class Prediction(NamedTuple):
    """A task's value map and any belief about the goal.

    The `goal` is the likeliest open cell or, with no belief, the one of highest value. With goals
    in order, `values` are the first stage's and `belief` is the last's. With headings, they are
    those of a cell's best heading and of all its headings together.
    """

    goal: Cell
    values: Float[np.ndarray, "H W"]
    belief: Float[np.ndarray, "H W"] | None = None
    route: Route | None = None

    @classmethod
    def from_maps(
        cls,
        task: Task,
        values: np.ndarray,
        belief: np.ndarray | None = None,
        *,
        stages: int = 1,
        env: Any = None,
    ) -> "Prediction":
        """Takes a model's maps, which may be padded. Any layers are `stages`, or else headings."""
        (height, width), walls, has_layers = task.shape, task.walls[..., None], values.ndim > 2
        values = np.where(walls, 0, np.atleast_3d(values[:height, :width]))
        belief = None if belief is None else np.atleast_3d(belief[:height, :width])
        scores = np.where(walls, -np.inf, values if belief is None else belief)
        by_stage = [np.unravel_index(x.argmax(), x.shape) for x in np.dsplit(scores, stages)]
        cells = [(int(row), int(column)) for row, column, _ in by_stage]
        *via, goal = (cell for cell, _ in itertools.groupby(cells))
        heading = HEADINGS[by_stage[0][2]] if values.shape[2] > stages else None
        return cls(
            goal,
            np.dsplit(values, stages)[0].max(axis=2),
            None if belief is None else np.dsplit(belief, stages)[-1].sum(axis=2),
            Route(tuple(via), heading, values, env) if has_layers else None,
        )

    def describe_route(self) -> dict[str, Any]:
        """Returns any `via` and `goal_heading`, as a task file has them."""
        via, heading, *_ = self.route or ((), None)
        both = {"via": [[*cell] for cell in via], "goal_heading": heading}
        return {key: value for key, value in both.items() if value}

    def top_goals(self, count: int = 5) -> list[tuple[Cell, float]]:
        """Returns the likeliest goals with their probabilities, or none if there is no belief."""
        if self.belief is None:
            return []
        order = np.argsort(-self.belief, axis=None, kind="stable")[:count].tolist()
        order = [i for i in order if self.belief.flat[i] > 0]  # Never a wall.
        return [(divmod(i, self.belief.shape[1]), float(self.belief.flat[i])) for i in order]

    def to_record(self, task: Task, vocabulary: Vocabulary, named: Sequence[str]) -> dict[str, Any]:
        """Returns a line of `predict`'s output. `named` are the objects that the task names."""
        record = {"id": task.id, "goal": [*self.goal], "values": self.values.tolist()}
        if reason := refusal(named, task.kinds):
            record |= {"goal": None, "reason": reason}
        else:
            record |= self.describe_route()
        if not reason and (goals := self.top_goals()):
            record["top_goals"] = [{"goal": [*cell], "probability": p} for cell, p in goals]
        record |= describe_reading(vocabulary, [task])
        if absent := [name for name in named if name not in task.kinds]:
            record["absent_objects"] = absent
        return record


def describe_reading(vocabulary: Vocabulary, tasks: Sequence[Task]) -> dict[str, list[str]]:
    """Returns the `changed_words` and the `unknown_words` of `tasks`, where there are any."""
    changed = [f"{a} -> {b}" for a, b in vocabulary.changed_words(tasks).items()]
    both = {"changed_words": changed, "unknown_words": vocabulary.unknown_words(tasks)}
    return {name: words for name, words in both.items() if words}
