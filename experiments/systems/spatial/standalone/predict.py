"""Predicts goals and values with an exported agent. It needs only what requirements.txt lists.

python predict.py tasks.jsonl > predictions.jsonl
"""

import argparse
import collections
import functools
import json
import runpy
import sys
import types
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
from safetensors.numpy import load_file

sys.path.append(str(Path(__file__).parent / "library"))

from spatial.data.batching import by_batch, exported_fields
from spatial.data.encoding import encode_observations
from spatial.data.files import parse_records
from spatial.data.tasks import Task
from spatial.errors import InputError
from spatial.prediction import Prediction
from spatial.text.vocabulary import Vocabulary

_CELLS = 20_000  # Of the maps that are predicted at once.


class Predictor:
    """The agent in a folder. Calling it on task records gives what `groundlab predict` writes."""

    def __init__(self, folder: str | Path = Path(__file__).parent) -> None:
        folder = Path(folder)
        if "pending" in json.loads((folder / "export.json").read_bytes()):
            raise OSError(f"The export to {folder} was cut short. Export the run again.")
        self.settings = json.loads((folder / "predictor.json").read_bytes())
        vocabulary = json.loads((folder / "vocabulary.json").read_bytes())
        self.vocabulary = Vocabulary.from_record(vocabulary)
        self.weights = jax.device_put(load_file(folder / "weights.safetensors"))
        self.programs = {
            name: jax.jit(jax.export.deserialize(bytearray((folder / name).read_bytes())).call)
            for name in self.settings["programs"]
        }
        self.encoder: Any = None
        if self.settings["has_encoder"]:
            self.encoder = types.SimpleNamespace(**runpy.run_path(str(folder / "encoder.py")))

    def __call__(self, records: Iterable[Mapping[str, Any]]) -> list[dict[str, Any]]:
        """Returns a prediction for each record, in order. A missing id is a count from 0."""
        numbered = enumerate(records)
        return self.predict([Task.from_record({"id": n, **r}, f"task {n}") for n, r in numbered])

    def predict(self, tasks: Sequence[Task]) -> list[dict[str, Any]]:
        """Returns a prediction for each task, in order."""
        groups: dict[str, dict[int, Any]] = collections.defaultdict(dict)
        for index, task in enumerate(tasks):
            program = self._choose_program(task)
            groups[program][index] = self._observe(task, *self.settings["programs"][program])
        maps = {}
        for program, members in groups.items():
            seen = jax.tree.map(lambda *rows: np.concatenate(rows), *members.values())
            call = functools.partial(self.programs[program], self.weights)
            found = by_batch(call, seen, _CELLS // seen["mask"][0].size)
            for row, index in enumerate(members):
                maps[index] = {name: batch[row] for name, batch in found.items()}
        return [self._describe(task, maps[index]) for index, task in enumerate(tasks)]

    def _choose_program(self, task: Task) -> str:
        """Returns the smallest that `task` fits."""
        words, pads = len(self.vocabulary.read(task.instruction)), self.settings["pads_maps"]
        fits = np.less_equal if pads else np.equal
        for name, size in self.settings["programs"].items():
            if fits(task.shape, size[:2]).all() and words <= size[2]:
                return name
        raise InputError(
            f"{task.label}: the map is {task.shape[0]}x{task.shape[1]} and the instruction has "
            f"{words} words. Keep to maps of {'up to' if pads else 'exactly'} {size[0]}x{size[1]}, "
            f"and up to {size[2]} words."
        )

    def _observe(self, task: Task, height: int, width: int, words: int) -> dict[str, np.ndarray]:
        padded = task.padded(height, width)
        options = {"reveal_goals": self.settings["sees_goal"], "encoder": self.encoder}
        try:
            return exported_fields(encode_observations([padded], self.vocabulary, **options), words)
        except InputError:
            raise
        except ValueError as error:  # An encoder's, which does not know the task.
            raise InputError(f"{task.label}: {error}") from None

    def _describe(self, task: Task, maps: Mapping[str, np.ndarray]) -> dict[str, Any]:
        named = self.vocabulary.named_objects(task.instruction, self.settings["naming_tokens"])
        prediction = Prediction.from_maps(task, **maps, stages=self.vocabulary.stages)
        return prediction.to_record(task, self.vocabulary, named)


def main() -> None:
    """Prints a line of JSON for each task of a file."""
    parser = argparse.ArgumentParser(description="Predicts a goal and values for each task.")
    parser.add_argument("tasks", help="a task file, or - for standard input")
    parser.add_argument("--encoding", default="", help="of that file; by default it is detected")
    args = parser.parse_args()
    try:
        data = sys.stdin.buffer.read() if args.tasks == "-" else Path(args.tasks).read_bytes()
        tasks = parse_records(data, args.tasks, Task.from_record, args.encoding)
        predictions = Predictor().predict(tasks)
    except (OSError, InputError) as error:
        parser.exit(2, f"{parser.prog}: {error}\n")
    for prediction in predictions:
        print(json.dumps(prediction))


if __name__ == "__main__":
    main()
