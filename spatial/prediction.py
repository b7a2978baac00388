"""What a model's maps say about a task, as arrays and as the record that `predict` writes."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from spatial.data.tasks import Cell, Task
from spatial.text.vocabulary import Vocabulary, refusal


class Prediction(NamedTuple):
    """A task's value map and any belief about the goal.

    The `goal` is the likeliest open cell or, with no belief, the one of highest value.
    """

    goal: Cell
    values: Float[np.ndarray, "H W"]
    belief: Float[np.ndarray, "H W"] | None = None

    @classmethod
    def from_maps(
        cls, task: Task, values: np.ndarray, belief: np.ndarray | None = None
    ) -> "Prediction":
        """Takes a model's maps, which may be padded."""
        (height, width), walls = task.shape, task.walls
        values = values[:height, :width]
        belief = None if belief is None else belief[:height, :width]
        best = np.where(walls, -np.inf, values if belief is None else belief).argmax()
        return cls(divmod(int(best), width), np.where(walls, 0, values), belief)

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
        elif goals := self.top_goals():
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
