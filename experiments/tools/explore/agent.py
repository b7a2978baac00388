"""The view of an agent: its answer to any task, and the tasks that it gets wrong."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from experiments.systems.spatial.analysis import load_split
from experiments.tools.explore.runs import Checkpoint, Runs, paginate, remember
from spatial import Agent, Prediction, Task, read_tasks
from spatial.data.tasks import Cell
from spatial.drawing import greedy_path
from spatial.prediction import describe_reading

_TEXT_WIDTH = 64  # So that no program is compiled while an instruction is being typed.


class AgentView:
    """Answers for a run whose `restore` gives an `Agent`. A task is a record of a task file."""

    def __init__(self, runs: Runs) -> None:
        self._runs = runs
        self._tasks = remember(8)(self._read)
        self._marks = remember(64)(self._measure)

    def example(self, at: Checkpoint) -> dict[str, Any]:
        """Returns the run's example task, and what a map may hold. It reads no data."""
        vocabulary = self._runs.restore(at).vocabulary
        return {
            "task": self._runs.load(at).assets["example"],
            "objects": [kind for kind in vocabulary.objects if "=" not in kind],
            "has_agent": vocabulary.has_agent,
        }

    def answer(
        self, at: Checkpoint, task: dict[str, Any], start: Cell | None = None
    ) -> dict[str, Any]:
        """Returns the values, the goal and the greedy path, with any doubts about the words."""
        agent = self._listener(at)
        (prediction,) = agent.predict([asked := _parse(task)])
        return {
            **prediction._replace(route=None)._asdict(),
            **prediction.describe_route(),
            **(_mark(asked, prediction) if asked.goal_cells else {}),
            "top_goals": prediction.top_goals(),
            "path": greedy_path(asked, prediction, start),
            "absent_objects": agent.absent_objects([asked])[0],
            **describe_reading(agent.vocabulary, [asked]),
        }

    def explanation(self, at: Checkpoint, task: dict[str, Any]) -> dict[str, Any]:
        """Returns what the model works out on the way, such as its mentions."""
        return self._listener(at).explain(_parse(task))

    def tasks(
        self, at: Checkpoint, source: str, errors: bool = True, page: int = 0
    ) -> dict[str, Any]:
        """Returns a page of all tasks in order, or of the `errors`, the furthest off first."""
        tasks, marks = self._tasks(at.run, source), self._marks(at, source)
        wrong = sorted(
            (i for i in marks if not marks[i]["right"]), key=lambda i: -marks[i]["distance"]
        )
        shown = paginate(wrong if errors and marks else range(len(tasks)), page)
        items = [
            {"index": i, "task": tasks[i].to_record(), "distance": None} | marks.get(i, {})
            for i in shown["items"]
        ]
        return shown | {"items": items, "wrong": len(wrong), "scored": len(marks)}

    def _listener(self, at: Checkpoint) -> Agent:
        return dataclasses.replace(self._runs.restore(at), text_width=_TEXT_WIDTH)

    def _read(self, run: int, source: str) -> Sequence[Task]:
        runs = self._runs
        if isinstance(examples := runs.examples(source), Path):
            return read_tasks(examples, runs.encoding)
        return load_split(runs[run].load(), examples)

    def _measure(self, at: Checkpoint, source: str) -> dict[int, dict[str, Any]]:
        """Returns the marks of each task that has a goal, by its index."""
        known = {i: task for i, task in enumerate(self._tasks(at.run, source)) if task.goal_cells}
        predictions = self._runs.restore(at).predict([*known.values()]) if known else []
        return dict(zip(known, map(_mark, known.values(), predictions), strict=True))


def _mark(task: Task, prediction: Prediction) -> dict[str, Any]:
    """Returns the `distance` to the goal, and whether it and all else that is asked is `right`."""
    (row, column), (via, heading, *_) = prediction.goal, prediction.route or ((), None)
    distance = min(abs(row - r) + abs(column - c) for r, c in task.goal_cells)
    follows = via == (task.via or ()) and task.goal_heading in (None, heading)
    return {"distance": distance, "right": distance == 0 and follows}


def _parse(record: dict[str, Any]) -> Task:
    return Task.from_record(record, origin="This task")
