"""What can be done with a trained spatial model."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from experiments.datasets.tasks import TaskSource, checksum
from experiments.errors import UsageError
from experiments.systems.base import Exhibit, Objective, Scores, Trained
from experiments.systems.spatial.components import ENCODER, build_model, describe_reading
from spatial import Agent, Task, Vocabulary, read_tasks
from spatial.evaluation.statistics import bootstrap_over_maps, calibration_error

OBJECTIVES = (
    Objective("policy_quality", maximize=True),
    Objective("distance", maximize=False),
    Objective("mse", maximize=False),
    Objective("accuracy", maximize=True),
    Objective("success", maximize=True),
)

_LOG = logging.getLogger(__name__)


def restore(trained: Trained) -> Agent:
    """Returns the agent that a run trained."""
    config, vocabulary = trained.config, Vocabulary.from_record(trained.assets["vocabulary"])
    model = build_model(config, vocabulary)
    return Agent(model, trained.weights, vocabulary, ENCODER.build(config))


def load_split(trained: Trained, split: str) -> Sequence[Task]:
    """Returns a run's `train`, `validation` or `test` tasks. `all` is all that it held out."""
    splits = TaskSource.from_config(trained.config).load()
    names = ("validation", "test") if split == "all" else (split,)
    for name in names:
        if name in trained.checksums and trained.checksums[name] != checksum(splits[name]):
            _LOG.warning("The %s tasks have changed since this run was trained.", name)
    if tasks := [task for name in names for task in splits[name]]:
        return tasks
    choices = [f"--split={name}" for name, present in splits.items() if present]
    raise UsageError(
        f"This run has no {' or '.join(names)} tasks. Use --input=FILE, or {' or '.join(choices)}."
    )


def means(scores: Mapping[str, np.ndarray]) -> dict[str, float]:
    """Returns the mean of each metric."""
    return {name: float(scores[name].mean(dtype=np.float64)) for name, _ in OBJECTIVES}


def score(trained: Trained, examples: str | Path, encoding: str) -> Scores:
    """Scores a split or a task file: overall with intervals, by group, and task by task."""
    is_file = isinstance(examples, Path)
    tasks = read_tasks(examples, encoding) if is_file else load_split(trained, str(examples))
    agent = restore(trained)
    scores, groups = agent.score(tasks), np.array([task.group or "" for task in tasks])

    def summarize(chosen: np.ndarray) -> dict[str, Any]:
        return means({k: each[chosen] for k, each in scores.items()}) | {"count": int(chosen.sum())}

    summary = summarize(np.ones(len(tasks), bool))
    if len(set(groups)) > 1:
        summary["groups"] = {
            str(g): summarize(groups == g) for g in np.unique(groups[groups != ""])
        }
    maps = [(task.terrain, task.objects) if task.map is None else task.map for task in tasks]
    if len(set(maps)) > 1:
        summary["intervals"] = {n: bootstrap_over_maps(scores[n], maps) for n, _ in OBJECTIVES}
    predictions = agent.predict(tasks)
    if predictions[0].belief is not None:
        scores["confidence"] = np.array([each.top_goals(1)[0][1] for each in predictions])
        summary["calibration_error"] = calibration_error(scores["confidence"], scores["accuracy"])
    records = [
        dict(task.extras)
        | {key: getattr(task, key) for key in ("id", "map", "group", "step", "instruction", "goal")}
        | ({"goals": task.goals} if task.goals else {})
        | {"predicted": prediction.goal}
        | {name: float(each[index]) for name, each in scores.items()}
        | describe_reading(agent.vocabulary, [task])
        for index, (task, prediction) in enumerate(zip(tasks, predictions, strict=True))
    ]
    return Scores(summary | describe_reading(agent.vocabulary, tasks), records)


def explain(trained: Trained, instruction: str | None) -> dict[str, Any]:
    """Returns the model's inner maps for an instruction on the run's example map."""
    record = trained.assets["example"] | (
        {} if instruction is None else {"instruction": instruction}
    )
    agent, task = restore(trained), Task.from_record(record, origin="--instruction")
    return {
        "instruction": task.instruction,
        "unknown_words": agent.vocabulary.unknown_words([task]),
        "objects": [f"{name} at {row},{column}" for name, row, column in task.objects],
        **agent.explain(task),
    }


def exhibits(trained: Trained, count: int) -> dict[str, list[Exhibit]]:
    """Draws the validation tasks with the least and the most distance, and then MSE."""
    from spatial.drawing import draw_prediction  # noqa: PLC0415  Matplotlib is slow to import.

    agent, tasks = restore(trained), load_split(trained, "validation")
    scores, predictions = agent.score(tasks), agent.predict(tasks)
    order = np.lexsort((scores["mse"], scores["distance"]))

    def exhibit(index: int) -> Exhibit:
        figures = ", ".join(f"{name} {scores[name][index]:.3g}" for name in ("distance", "mse"))
        drawing = draw_prediction(tasks[index], predictions[index])
        return Exhibit([(str(tasks[index].id), figures)], drawing)

    return {"best": [*map(exhibit, order[:count])], "worst": [*map(exhibit, order[::-1][:count])]}
