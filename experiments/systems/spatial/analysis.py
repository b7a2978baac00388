"""What can be done with a trained spatial model."""

import dataclasses
import zlib
from collections.abc import Hashable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from experiments.datasets.tasks import TaskSource, checksum
from experiments.systems.base import PER_EXAMPLE, Exhibit, Objective, Review, Scores, Trained
from experiments.systems.choosing import best_and_worst, find_id
from experiments.systems.learning import choose_split
from experiments.systems.records import with_own_keys
from experiments.systems.spatial.components import ENCODER, build_model
from spatial import Agent, Prediction, Task, Vocabulary, read_tasks
from spatial.evaluation.statistics import calibration_error
from spatial.prediction import describe_reading

OBJECTIVES = (
    Objective("policy_quality", maximize=True),
    Objective("distance", maximize=False),
    Objective("mse", maximize=False),
    Objective("accuracy", maximize=True),
    Objective("success", maximize=True),
)
BOUNDS = {
    **dict.fromkeys(("accuracy", "success"), (0.0, 1.0)),
    **dict.fromkeys(("distance", "mse"), (0.0, np.inf)),
}

_HELD_OUT = ("validation", "test")
_ROUTE_KEYS = ("via", "agent_heading", "goal_heading")
_CAPTION = ("distance", "mse", "confidence")
_COLUMNS = (
    *("id", "map", "instruction", "goal", "goals", "predicted"),
    *("distance", "confidence", "changed_words", "unknown_words"),
)


def restore(trained: Trained) -> Agent:
    """Returns the agent that a run trained."""
    config, vocabulary = trained.config, Vocabulary.from_record(trained.assets["vocabulary"])
    model = build_model(config, vocabulary)
    return Agent(model, trained.weights, vocabulary, ENCODER.build(config))


def load_split(trained: Trained, split: str) -> Sequence[Task]:
    """Returns a run's `train`, `validation` or `test` tasks. `all` is all that it held out."""
    return choose_split(trained, TaskSource.from_config(trained.config).load(), split, checksum)


def means(scores: Mapping[str, np.ndarray]) -> dict[str, float]:
    """Returns the mean of each metric."""
    return {name: float(scores[name].mean(dtype=np.float64)) for name, _ in OBJECTIVES}


def collect(tasks: Sequence[Task], scores: Mapping[str, np.ndarray]) -> dict[str, Any]:
    """Returns the mean of each metric, and each task's own."""
    return means(scores) | {PER_EXAMPLE: _Records(tasks, scores)}


@dataclasses.dataclass(frozen=True)
class _Records(Sequence[dict[str, Any]]):
    """Each task's metrics. A record is made when it is read, and those of most steps never are."""

    tasks: Sequence[Task]
    scores: Mapping[str, np.ndarray]

    def __len__(self) -> int:
        return len(self.tasks)

    def __getitem__(self, index: Any) -> Any:
        task = self.tasks[index]
        metrics = {name: float(each[index]) for name, each in self.scores.items()}
        return {"id": task.id, "map": _map_of(task)} | metrics


def score(trained: Trained, examples: str | Path, encoding: str) -> Scores:
    """Scores a split or a task file: overall, by group, and task by task."""
    agent = restore(trained)
    summary, records = score_tasks(agent, _read(trained, examples, encoding))
    if paragraphs := _paragraphs(trained, examples):
        ends = zip(agent.predict(paragraphs), paragraphs, strict=True)
        summary["paragraph_accuracy"] = np.mean(
            [end.goal in t.goal_cells for end, t in ends]
        ).item()
        summary["paragraph_count"] = len(paragraphs)
    return Scores(summary, records)


def score_tasks(agent: Agent, tasks: Sequence[Task]) -> Scores:
    """Scores tasks that have goals. Each record has its task's own keys too."""
    summary, records = _score(agent, tasks, *agent.predict_and_score(tasks))
    return Scores(summary, with_own_keys(records, [task.extras for task in tasks]))


def _read(trained: Trained, examples: str | Path, encoding: str) -> Sequence[Task]:
    is_file = isinstance(examples, Path)
    return read_tasks(examples, encoding) if is_file else load_split(trained, str(examples))


def _paragraphs(trained: Trained, examples: str | Path) -> Sequence[Task]:
    source = TaskSource.from_config(trained.config)
    splits = () if isinstance(examples, Path) else _HELD_OUT if examples == "all" else (examples,)
    return [task for split in splits for task in source.load_paragraphs(split)]


def _map_of(task: Task) -> Hashable:
    """Returns the task's `map`, or else a name that the tasks with its layout share."""
    if task.map is not None:
        return task.map
    return f"layout-{zlib.crc32(repr((task.terrain, task.objects)).encode()):08x}"


def _score(
    agent: Agent, tasks: Sequence[Task], predictions: Sequence[Prediction], scores: dict[str, Any]
) -> Scores:
    groups = np.array([task.group or "" for task in tasks])

    def summarize(chosen: np.ndarray) -> dict[str, Any]:
        return means({k: each[chosen] for k, each in scores.items()}) | {"count": int(chosen.sum())}

    summary = summarize(np.ones(len(tasks), bool))
    if len(set(groups)) > 1:
        summary["groups"] = {
            str(g): summarize(groups == g) for g in np.unique(groups[groups != ""])
        }
    if predictions[0].belief is not None:
        scores["confidence"] = np.array([each.top_goals(1)[0][1] for each in predictions])
        summary["calibration_error"] = calibration_error(scores["confidence"], scores["accuracy"])
    records = [
        {key: getattr(task, key) for key in ("id", "map", "group", "step", "instruction", "goal")}
        | {key: value for key in ("goals", "agent", *_ROUTE_KEYS) if (value := getattr(task, key))}
        | {"predicted": prediction.goal}
        | {f"predicted_{key}": value for key, value in prediction.describe_route().items()}
        | metrics
        | describe_reading(agent.vocabulary, [task])
        for task, prediction, metrics in zip(
            tasks, predictions, _Records(tasks, scores), strict=True
        )
    ]
    return Scores(summary | describe_reading(agent.vocabulary, tasks), records)


def explain(trained: Trained, instruction: str | None) -> dict[str, Any]:
    """Returns the model's inner maps for an instruction on the run's example map."""
    record = trained.assets["example"] | (
        {} if instruction is None else {"instruction": instruction}
    )
    return _explain(restore(trained), Task.from_record(record, origin="--instruction"))


def explain_example(
    trained: Trained, path: Path, encoding: str, id: str | None, instruction: str | None
) -> dict[str, Any]:
    """Returns the same for a task of a file, with its scores. A new instruction has no goal."""
    agent, tasks = restore(trained), read_tasks(path, encoding)
    task = tasks[find_id([each.id for each in tasks], id, path)]
    if instruction is not None:
        task = Task.from_record(task.instructed(instruction), origin=task.origin)
    (prediction,) = agent.predict([task])
    record = {"id": task.id, "instruction": task.instruction, "predicted": prediction.goal}
    if task.goal_cells:
        (record,) = _score(agent, [task], [prediction], agent.score([task])).examples
    return {k: v for k, v in record.items() if v is not None} | _explain(agent, task)


def _explain(agent: Agent, task: Task) -> dict[str, Any]:
    return {
        "instruction": task.instruction,
        "unknown_words": agent.vocabulary.unknown_words([task]),
        "objects": [f"{name} at {row},{column}" for name, row, column in task.labels],
        **agent.explain(task),
    }


def review(trained: Trained, examples: str | Path, encoding: str, count: int) -> Review:
    """Orders the tasks by distance and then MSE, and draws those at each end, of different maps."""
    from spatial.drawing import draw_prediction, read_mentions  # noqa: PLC0415  Slow to import.

    tasks, agent = _read(trained, examples, encoding), restore(trained)
    predictions, scores = agent.predict_and_score(tasks)
    summary, records = _score(agent, tasks, predictions, scores)
    order = sorted(range(len(tasks)), key=lambda i: (records[i]["distance"], records[i]["mse"]))
    has_mentions = "mentions" in explain(trained, None)  # Or explaining each task is wasted.

    def exhibit(index: int) -> Exhibit:
        task, record = tasks[index], records[index]
        figures = [f"{name} {record[name]:.3g}" for name in _CAPTION if name in record]
        mentions = read_mentions(agent.explain(task)) if has_mentions else []
        drawing = draw_prediction(task, predictions[index], mentions=mentions, width=7.8)
        return Exhibit([(str(task.id), ", ".join(figures))], drawing)

    chosen = best_and_worst(order, order[::-1], [*map(_map_of, tasks)], count)
    wrong = [records[index] for index in order[::-1] if not records[index]["accuracy"]]
    of_routes = (key for name in _ROUTE_KEYS for key in (name, f"predicted_{name}"))
    columns = [*_COLUMNS, *(key for key in of_routes if any(key in each for each in records))]
    return Review(
        summary,
        {name: [*map(exhibit, indices)] for name, indices in chosen.items()},
        errors=[{key: each.get(key) for key in columns} for each in wrong],
        confidences=[(r["confidence"], bool(r["accuracy"])) for r in records if "confidence" in r],
    )
