"""`groundlab predict`."""

import argparse
import io
import logging
import re
from collections.abc import Sequence
from pathlib import Path

from tqdm import tqdm

from experiments.cli.output import check_output, format_words, json_lines, write_records
from experiments.errors import UsageError
from experiments.runs.folder import Run
from experiments.storage.files import write_bytes
from spatial import Agent, Prediction, Task, read_tasks
from spatial.data.tasks import Cell
from spatial.prediction import describe_reading

_LOG = logging.getLogger(__name__)


def run(args: argparse.Namespace) -> None:
    """Predicts for a task file, or for one instruction."""
    single = args.instruction is not None
    if not (args.input or single):
        raise UsageError('There is nothing to predict. Give --input=FILE or --instruction="TEXT".')
    if args.map and not (args.input and single):
        raise UsageError("--map picks a map for --instruction from --input. Give both of those.")
    if args.json and not single:
        raise UsageError("--json goes with --instruction. A task file gives JSON Lines without it.")
    saved = Run(args.run)
    check_output(args.output, [args.input], args.run)
    trained = saved.load(args.step)
    if not isinstance(agent := saved.system.restore(trained), Agent):
        records = saved.system.predict(trained, args.input, args.encoding)
        write_records(args.output, records) if args.output else print(json_lines(records), end="")
        return

    example = Task.from_record(trained.assets["example"])
    tasks = read_tasks(args.input, args.encoding) if args.input else [example]
    if single:
        tasks = [_instruct(_pick(tasks, args.map, args.input), args.instruction)]
    absent, refusals = agent.absent_objects(tasks), agent.refusals(tasks)
    if single and refusals[0]:
        raise UsageError(f"{refusals[0]} Name an object that it has, or give another map.")
    _warn(agent, tasks, absent)
    predictions = agent.predict(tasks)

    if args.plots:
        _save_plots(tasks, predictions, refusals, args.plots, args.start)
    answers = zip(tasks, predictions, agent.named_objects(tasks), strict=True)
    records = [found.to_record(task, agent.vocabulary, named) for task, found, named in answers]
    if single and not args.json:
        from spatial.drawing import format_prediction  # noqa: PLC0415

        print(format_prediction(tasks[0], predictions[0], args.start))
    elif args.json or not args.output:
        print(json_lines(records), end="")
    if args.output:
        write_records(args.output, records)


def _warn(agent: Agent, tasks: Sequence[Task], absent: Sequence[Sequence[str]]) -> None:
    reading = describe_reading(agent.vocabulary, tasks)
    labels = {"unknown_words": "Not in the training data", "changed_words": "Taken for typos"}
    for key, words in reading.items():
        _LOG.warning("%s: %s", labels[key], format_words(words))
    lacking = [f"{n} ({t.label})" for t, names in zip(tasks, absent, strict=True) for n in names]
    if lacking:
        _LOG.warning("Named, but not on the map: %s", format_words(lacking))


def _save_plots(
    tasks: Sequence[Task],
    predictions: Sequence[Prediction],
    refusals: Sequence[str | None],
    folder: Path,
    start: Cell | None = None,
) -> None:
    """Draws each task that has a goal to `NUMBER-ID.png`. The number keeps equal ids apart."""
    from spatial.drawing import draw_prediction  # noqa: PLC0415  Matplotlib is slow to import.

    for index, task in enumerate(tqdm(tasks, desc="plots", unit="plot", delay=3, mininterval=1)):
        if refusals[index]:
            continue
        name = re.sub(r"[^\w-]+", "_", str(task.id))[:50]
        draw_prediction(task, predictions[index], start).savefig(image := io.BytesIO())
        write_bytes(folder / f"{index:04d}-{name}.png", image.getvalue())
    _LOG.info("Plots are in %s", folder)


def _pick(tasks: Sequence[Task], wanted: str | None, source: Path | None) -> Task:
    for task in tasks:
        if wanted in (None, str(task.id), str(task.map)):
            return task
    raise UsageError(f"{source} has no task whose map or id is {wanted!r}. Try {tasks[0].id!r}.")


def _instruct(task: Task, instruction: str) -> Task:
    record = task.instructed(instruction) | {"id": "instruction"}
    return Task.from_record(record, origin=task.origin or "--instruction")
