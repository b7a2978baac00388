"""The file of corrected alignments, in the form that `align --labels` reads."""

import json
import threading
from pathlib import Path
from typing import Any, NamedTuple

from alignment import Alignment, InputError
from alignment.errors import require
from alignment.io.labels import Label
from alignment.io.records import to_record
from alignment.io.sources import decode, located, numbered_lines
from experiments.errors import UsageError
from experiments.storage.files import write_text


class Line(NamedTuple):
    """A label, and its line as it is `written` in the file."""

    label: Label
    written: str


class LabelsFile:
    """A file that is read anew for each use, so that what others add to it meanwhile is kept.

    It need not exist yet. One that holds anything but labels raises `UsageError`, and is kept. A
    change says which line it has `seen`, and is refused if that is no longer the one in the file.
    """

    def __init__(self, path: Path) -> None:
        self.path, self._lock = path, threading.Lock()

    def read(self) -> dict[str, Line]:
        """Returns the lines by their utterances' ids."""
        lines: dict[str, Line] = {}
        try:
            require(self.path.is_file() or not self.path.exists(), "It is not a plain file.")
            text = decode(self.path.read_bytes(), self.path) if self.path.exists() else ""
            for number, each in numbered_lines(text):
                with located(f"Line {number}"):
                    line = _parse(each, len(lines), f"{self.path}, line {number}")
                    name = str(line.label.alignment.id)
                    require(name not in lines, f"the id {name!r} was used before.")
                lines[name] = line
        except InputError as error:
            raise UsageError(
                f"{self.path} is not a file with a label on each line. {error} "
                "Correct it, or choose another --labels."
            ) from None
        return lines

    def put(self, label: Alignment, text: str, seen: str = "") -> None:
        """Adds or replaces an utterance's fragments. Its other keys, and the other lines, stay."""
        self._change(str(label.id), seen, {"id": label.id, "text": text} | to_record(label))

    def remove(self, name: str, seen: str) -> None:
        """Takes out an utterance's label."""
        self._change(name, seen, None)

    def _change(self, name: str, seen: str, keys: dict[str, Any] | None) -> None:
        with self._lock:
            lines = {key: line.written for key, line in self.read().items()}
            if lines.get(name, "") != seen:
                raise UsageError(
                    f"The label of {name} has changed in {self.path} since this page showed it, "
                    "so nothing was saved. Reload the page to see it."
                )
            new = json.dumps(json.loads(seen or "{}") | keys) if keys else ""
            kept = filter(None, (lines | {name: new}).values())
            write_text(self.path, "".join(f"{line}\n" for line in kept))


def _parse(text: str, number: int, origin: str) -> Line:
    """A line with no id goes by its `number`, which a removal would change. So it is given one."""
    try:
        record = json.loads(text)
    except ValueError:
        record = None
    require(isinstance(record, dict), "not a JSON object.")
    written = json.dumps(record | {"id": number}) if record.get("id") is None else text
    return Line(Label.parse(record, number, origin), written)
