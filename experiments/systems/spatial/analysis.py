"""What can be done with a trained spatial model. Implements `Analysis`."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from experiments.datasets.tasks import TaskSource, checksum
from experiments.errors import UsageError
from experiments.registry import build
from experiments.systems.interface import Exhibit, Objective, Scores, Trained
from spatial import Agent, Planner, Task, Vocabulary, introspection, read_tasks
from spatial.evaluation.statistics import bootstrap_over_maps, calibration_error
from spatial.models import MODELS
from spatial.models.base import Model
from spatial.models.positional import Positional

OBJECTIVES = (
    Objective("policy_quality", maximize=True),
    Objective("distance", maximize=False),
    Objective("mse", maximize=False),
    Objective("accuracy", maximize=True),
    Objective("success", maximize=True),
)

_LOG = logging.getLogger(__name__)


def build_model(config: ConfigDict, vocabulary: Vocabulary) -> Model:
    """Returns the module that `config` names."""
    kind = MODELS[config.model.name]
    sizes: dict[str, Any] = {"token_count": vocabulary.token_count}
    if issubclass(kind, Positional):
        sizes["map_shape"] = vocabulary.map_shape
    return build(kind, config, "model", **sizes)


def restore(trained: Trained) -> Agent:
    """Returns the agent that a run trained."""
    trained.require_system("spatial", "Use `groundlab align --run` for it.")
    vocabulary = Vocabulary.from_record(trained.assets["vocabulary"])
    return Agent(build_model(trained.config, vocabulary), trained.weights, vocabulary)


def load_split(trained: Trained, split: str) -> Sequence[Task]:
    """Returns a run's `train`, `validation` or `test` tasks. `all` is all that it held out."""
    splits = build(TaskSource, trained.config, "data").load()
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


def score(trained: Trained, examples: str | Path) -> Scores:
    """Scores a split or a task file: overall with intervals, by group, and task by task."""
    tasks = read_tasks(examples) if isinstance(examples, Path) else load_split(trained, examples)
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
    if isinstance(agent.model, Planner):
        scores["confidence"] = np.array([each.top_goals(1)[0][1] for each in predictions])
        summary["calibration_error"] = calibration_error(scores["confidence"], scores["accuracy"])
    records = [
        {key: getattr(task, key) for key in ("id", "map", "group", "step", "instruction", "goal")}
        | {"predicted": prediction.goal}
        | {name: float(each[index]) for name, each in scores.items()}
        for index, (task, prediction) in enumerate(zip(tasks, predictions, strict=True))
    ]
    return Scores(summary, records)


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
        **introspection.explain(agent, task),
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
