"""Predicts goals and values with an exported agent. It needs only `jax` and `safetensors`.

python predict.py tasks.jsonl > predictions.jsonl
"""

import argparse
import collections
import json
import re
import runpy
import sys
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from safetensors.numpy import load_file

sys.path.append(str(Path(__file__).parent / "vendor"))

from spatial.text.vocabulary import Vocabulary, refusal

_CELLS = 20_000  # Of the maps that are predicted at once.
_TOP_GOALS = 5


class TaskError(ValueError):
    """A task cannot be read. The message gives the cause and the remedy."""


class Task(NamedTuple):
    """A checked task, and the smallest program that it fits."""

    id: Any
    instruction: str
    objects: set[str]
    shape: tuple[int, int]
    program: str
    observation: dict[str, np.ndarray]  # Padded to that program's size.


class Predictor:
    """The agent in a folder. Calling it on task records gives what `groundlab predict` writes."""

    def __init__(self, folder: str | Path = Path(__file__).parent) -> None:
        folder = Path(folder)
        if "pending" in json.loads((folder / "export.json").read_bytes()):
            raise OSError(f"The export to {folder} was cut short. Export the run again.")
        self.settings = json.loads((folder / "predictor.json").read_bytes())
        self.vocabulary = Vocabulary.from_record(
            json.loads((folder / "vocabulary.json").read_bytes())
        )
        self.weights = jax.device_put(load_file(folder / "weights.safetensors"))
        self.programs = {
            name: jax.jit(jax.export.deserialize(bytearray((folder / name).read_bytes())).call)
            for name in self.settings["programs"]
        }
        if self.settings["has_encoder"]:
            self._encode_words = runpy.run_path(str(folder / "encoder.py"))["encode_words"]

    def __call__(self, records: Iterable[Mapping[str, Any]]) -> list[dict[str, Any]]:
        """Returns a prediction for each record, in order."""
        return self.predict([self.read(each, n, f"task {n}") for n, each in enumerate(records)])

    def read(self, record: Any, number: int, origin: str) -> Task:
        """Checks and encodes a record. `number` stands in for a missing id."""
        try:
            _require(isinstance(record, Mapping), "not a JSON object. Write one {...} per line.")
            given = {k.strip().casefold(): v for k, v in record.items() if v is not None}
            return self._encode({"id": number} | given)
        except ValueError as error:
            raise TaskError(f"{origin}: {error}") from None

    def predict(self, tasks: Sequence[Task]) -> list[dict[str, Any]]:
        """Returns a prediction for each task, in order."""
        groups, predictions = collections.defaultdict(list), {}
        for index, task in enumerate(tasks):
            groups[task.program].append(index)
        for program, indices in groups.items():
            # Each size of batch is compiled anew, so there are few, and the last one is filled up.
            most = max(_CELLS // tasks[indices[0]].observation["mask"].size, 1)
            size = min(1 << (len(indices) - 1).bit_length(), most)
            for batch in np.resize(indices, (-(-len(indices) // size), size)).tolist():
                seen = jax.tree.map(lambda *x: np.stack(x), *(tasks[i].observation for i in batch))
                maps = jax.device_get(self.programs[program](self.weights, seen))
                for row, index in enumerate(batch):
                    own = {name: each[row] for name, each in maps.items()}
                    predictions[index] = self._describe(tasks[index], own)
        return [predictions[index] for index in range(len(tasks))]

    def _encode(self, record: Mapping[str, Any]) -> Task:
        for key in ("terrain", "objects", "instruction"):
            _require(key in record, f'"{key}" is missing. Add it, as in example.json.')
        terrain, text = _terrain(record["terrain"]), record["instruction"]
        has_word = isinstance(text, str) and re.search(r"\w", text)
        _require(has_word, '"instruction" must be text with at least one word.')
        words = self.vocabulary.read(text)
        program, (height, width, length) = self._choose_program(terrain.shape, len(words))

        cells = _pad(terrain, (height, width), "#")
        objects = _objects(record["objects"], terrain, self.vocabulary.objects)
        planes = np.zeros((max(len(self.vocabulary.objects), 1), height, width), bool)
        for name, cell in objects:
            planes[self.vocabulary.objects.index(name), *cell] = True
        tokens = _pad(np.array(self.vocabulary.token_ids(words), np.int32), (length,))
        seen = {"mask": cells != "#", "water": cells == "~", "objects": planes, "tokens": tokens}
        if self.vocabulary.has_agent:
            seen["agent"] = np.zeros((height, width), bool)
            if "agent" in record:
                seen["agent"][_open_cell(record["agent"], terrain, '"agent"')] = True
        if self.settings["sees_goal"]:
            goals = [record["goal"]] if "goal" in record else record.get("goals", [])
            _require(goals and isinstance(goals, list | tuple), 'this model needs a "goal".')
            seen["goal"] = np.array(_open_cell(goals[0], terrain, '"goal"'), np.int32)
        if self.settings["has_encoder"]:
            vectors = np.asarray(self._encode_words([words])[0], np.float32)
            seen["word_vectors"] = _pad(vectors, (length, vectors.shape[1]))
        return Task(record["id"], text, {name for name, _ in objects}, terrain.shape, program, seen)

    def _choose_program(self, shape: Sequence[int], words: int) -> tuple[str, list[int]]:
        pads = self.settings["pads_maps"]
        fits = np.less_equal if pads else np.equal
        for name, size in self.settings["programs"].items():
            if fits(shape, size[:2]).all() and words <= size[2]:
                return name, size
        raise TaskError(
            f"the map is {shape[0]}x{shape[1]} and the instruction has {words} words. Keep to maps "
            f"of {'up to' if pads else 'exactly'} {size[0]}x{size[1]}, and up to {size[2]} words."
        )

    def _describe(self, task: Any, maps: Mapping[str, np.ndarray]) -> dict[str, Any]:
        height, width = task.shape
        mask, values = (x[:height, :width] for x in (task.observation["mask"], maps["values"]))
        merits = maps.get("belief", maps["values"])[:height, :width]
        goal = divmod(int(np.where(mask, merits, -np.inf).argmax()), width)
        record = {"id": task.id, "goal": [*goal], "values": np.where(mask, values, 0).tolist()}
        named = self.vocabulary.named_objects(task.instruction, self.settings["naming_tokens"])
        if reason := refusal(named, task.objects):
            record |= {"goal": None, "reason": reason}
        belief = merits.ravel() if "belief" in maps and not reason else np.zeros(0)
        changed = self.vocabulary.changed_words([task])
        optional = {
            "top_goals": [
                {"goal": [*divmod(index, width)], "probability": float(belief[index])}
                for index in np.argsort(-belief, kind="stable")[:_TOP_GOALS].tolist()
                if belief[index] > 0
            ],
            "changed_words": [f"{written} -> {read}" for written, read in changed.items()],
            "unknown_words": self.vocabulary.unknown_words([task]),
            "absent_objects": [name for name in named if name not in task.objects],
        }
        return record | {key: value for key, value in optional.items() if value}


def _terrain(rows: Any) -> np.ndarray:
    is_text = isinstance(rows, list | tuple) and all(isinstance(row, str) for row in rows)
    _require(
        is_text and len({*map(len, rows)}) == 1 and {*"".join(rows)} <= {*".~#"},
        '"terrain" must be a list of equally long rows of . for grass, ~ for water and # for wall.',
    )
    _require("".join(rows).strip("#"), "the map has no open cell. Open one.")
    return np.array([[*row] for row in rows])


def _objects(given: Any, terrain: np.ndarray, known: Sequence[str]) -> list[tuple[str, Any]]:
    form = '"objects" must be a list, and each must be [name, row, column].'
    _require(isinstance(given, list | tuple), form)
    objects = []
    for each in given:
        _require(isinstance(each, list | tuple) and each and isinstance(each[0], str), form)
        name = unicodedata.normalize("NFC", each[0])
        _require(
            name in known,
            f"the training data has no object {name!r}. Use one of: {', '.join(known)}.",
        )
        objects.append((name, _cell(each[1:], terrain, f"the object {name!r}")))
    return objects


def _cell(given: Any, terrain: np.ndarray, what: str) -> tuple[int, int]:
    height, width = terrain.shape
    is_pair = isinstance(given, list | tuple) and len(given) == 2 and bool not in map(type, given)
    _require(
        is_pair and given[0] in range(height) and given[1] in range(width),
        f"{what} must be at a row and a column of the {height}x{width} map, counted from 0.",
    )
    return int(given[0]), int(given[1])


def _open_cell(given: Any, terrain: np.ndarray, what: str) -> tuple[int, int]:
    cell = _cell(given, terrain, what)
    _require(terrain[cell] != "#", f"{what} is on a wall. Move it, or open that cell.")
    return cell


def _pad(array: np.ndarray, shape: Sequence[int], filler: Any = 0) -> np.ndarray:
    padded = np.full(shape, filler, array.dtype)
    padded[*map(slice, array.shape)] = array
    return padded


def _require(condition: object, message: str) -> None:
    if not condition:
        raise TaskError(message)


def _records(text: str, path: str) -> Iterable[tuple[Any, str]]:
    """Yields each record of JSON Lines or of one JSON document, and where it stands."""
    lines = [(n, line) for n, line in enumerate(text.split("\n"), start=1) if line.strip()]
    is_lines = not lines or lines[0][1].rstrip().endswith("}")
    for number, part in lines if is_lines else [(1, text)]:
        try:
            parsed = json.loads(part)
        except json.JSONDecodeError as error:
            raise TaskError(
                f"{path}, line {number + error.lineno - 1}: not valid JSON ({error.msg}). "
                "Write each task as one object on one line."
            ) from None
        if is_lines or not isinstance(parsed, list):
            yield parsed, f"{path}, line {number}"
        else:
            yield from ((each, f"{path}, record {n}") for n, each in enumerate(parsed, start=1))


def main() -> None:
    """Prints a line of JSON for each task of a file."""
    parser = argparse.ArgumentParser(description="Predicts a goal and values for each task.")
    parser.add_argument("tasks", help="a task file in UTF-8, or - for standard input")
    path = parser.parse_args().tasks
    try:
        data = sys.stdin.buffer.read() if path == "-" else Path(path).read_bytes()
        records = list(_records(data.decode("utf-8-sig"), path))
        _require(records, f"{path} holds no tasks. Write one JSON object per line.")
        predictor = Predictor()
        tasks = [predictor.read(each, n, origin) for n, (each, origin) in enumerate(records)]
    except UnicodeDecodeError:
        parser.exit(2, f"{parser.prog}: {path} is not UTF-8. Save it as that.\n")
    except (OSError, TaskError) as error:
        parser.exit(2, f"{parser.prog}: {error}\n")
    for prediction in predictor.predict(tasks):
        print(json.dumps(prediction))


if __name__ == "__main__":
    main()
