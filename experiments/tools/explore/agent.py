"""The view of an agent: its answer to any task, and the tasks that it gets wrong."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from experiments.errors import UsageError
from experiments.systems.spatial.analysis import load_split
from experiments.tools.explore.runs import Checkpoint, Runs, matches, paginate, remember
from spatial import Agent, InputError, Prediction, Task, read_tasks
from spatial.data.tasks import Cell
from spatial.drawing import greedy_path
from spatial.prediction import describe_reading

_TEXT_WIDTH = 64  # So that no program is compiled while an instruction is being typed.


class Listing(NamedTuple):
    """Some tasks. By index, the marks of those that are scored, and why any cannot be read."""

    tasks: Sequence[Task]
    marks: dict[int, dict[str, Any]]
    problems: dict[int, str]

    @property
    def scored(self) -> list[Task]:
        return [self.tasks[index] for index in self.marks]

    @property
    def note(self) -> str:
        """What a reader of the scores must know, if they leave any task out."""
        if not (left := len(self.tasks) - len(self.marks)) or not (self.marks or self.problems):
            return ""
        why = next(iter(self.problems.values()), "A task needs a goal for that.")
        return f"Not scored: {left} of {len(self.tasks)}. {why}"


class AgentView:
    """Answers for a run whose `restore` gives an `Agent`. A task is a record of a task file."""

    def __init__(self, runs: Runs) -> None:
        self._runs = runs
        self._tasks = remember(8)(self._read)
        self._listings = remember(16)(self._list)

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
        self, at: Checkpoint, source: str, errors: bool = True, search: str = "", page: int = 0
    ) -> dict[str, Any]:
        """Returns a page of all tasks in order, or of the `errors`, the furthest off first."""
        listing = self.listing(at, source)
        tasks, marks, problems = listing
        wrong = sorted(
            (i for i in marks if not marks[i]["right"]), key=lambda i: -marks[i]["distance"]
        )
        listed = wrong if errors and marks else range(len(tasks))
        found = [i for i in listed if matches(search, tasks[i].id, tasks[i].instruction)]
        shown = paginate(found, page)
        items = [
            {"task": tasks[i].to_record(), "problem": problems.get(i)} | marks.get(i, {})
            for i in shown["items"]
        ]
        counts = {"wrong": len(wrong), "scored": len(marks)}
        return shown | counts | {"items": items, "note": listing.note}

    def task(self, at: Checkpoint, source: str, index: int) -> dict[str, Any]:
        """Returns the task at that place among those that are scored."""
        if index not in range(len(scored := self.listing(at, source).scored)):
            raise UsageError("These examples have changed. Reload the page.")
        return scored[index].to_record()

    def listing(self, at: Checkpoint, source: str) -> Listing:
        """Returns the tasks of a split, or those that the user's file holds now."""
        return self._listings(at, source, self._runs.version(source))

    def _listener(self, at: Checkpoint) -> Agent:
        return dataclasses.replace(self._runs.restore(at), text_width=_TEXT_WIDTH)

    def _read(self, run: int, source: str, _version: object) -> Sequence[Task]:
        runs = self._runs
        if isinstance(examples := runs.examples(source), Path):
            return read_tasks(examples, runs.encoding)
        return load_split(runs[run].begun(), examples)

    def _list(self, at: Checkpoint, source: str, version: object) -> Listing:
        tasks, agent = self._tasks(at.run, source, version), self._runs.restore(at)
        problems = _find_problems(agent, tasks, range(len(tasks)))
        known = {i: task for i, task in enumerate(tasks) if task.goal_cells and i not in problems}
        predictions = agent.predict([*known.values()]) if known else []
        marks = map(_mark, known.values(), predictions)
        return Listing(tasks, dict(zip(known, marks, strict=True)), problems)


def _find_problems(agent: Agent, tasks: Sequence[Task], among: range) -> dict[int, str]:
    """Returns why the agent cannot read each task that it cannot, by halving."""
    try:
        agent.observe([tasks[index] for index in among])
    except InputError as error:
        if len(among) < 2:
            return dict.fromkeys(among, str(error))
        halves = among[: len(among) // 2], among[len(among) // 2 :]
        return _find_problems(agent, tasks, halves[0]) | _find_problems(agent, tasks, halves[1])
    return {}


def _mark(task: Task, prediction: Prediction) -> dict[str, Any]:
    """Returns the `distance` to the goal, and whether it and all else that is asked is `right`."""
    (row, column), (via, heading, *_) = prediction.goal, prediction.route or ((), None)
    distance = min(abs(row - r) + abs(column - c) for r, c in task.goal_cells)
    follows = via == (task.via or ()) and task.goal_heading in (None, heading)
    return {"distance": distance, "right": distance == 0 and follows}


def _parse(record: dict[str, Any]) -> Task:
    return Task.from_record(record, origin="This task")
