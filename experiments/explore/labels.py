"""The file of corrected alignments, in the form that `align --labels` reads."""

import json
import threading
from pathlib import Path
from typing import NamedTuple

from alignment import Alignment, InputError
from alignment.errors import require
from alignment.io.records import parse_alignment, to_record
from alignment.io.sources import decode, located, numbered_lines
from experiments.errors import UsageError
from experiments.files import write_text


class _Line(NamedTuple):
    label: Alignment
    text: str


class LabelsFile:
    """A file that is read anew for each use, so that what others add to it meanwhile is kept.

    It need not exist yet. One that holds anything but labels raises `UsageError`, and is kept.
    """

    def __init__(self, path: Path) -> None:
        self.path, self._lock = path, threading.Lock()

    def read(self) -> dict[str, Alignment]:
        """Returns the labels by their utterances' ids."""
        return {name: line.label for name, line in self._lines().items()}

    def put(self, label: Alignment) -> None:
        """Adds or replaces an utterance's fragments. Its other keys, and the other lines, stay."""
        with self._lock:
            lines, name = self._lines(), str(label.id)
            record = json.loads(lines[name].text) if name in lines else {}
            self._write(lines | {name: _Line(label, json.dumps(record | to_record(label)))})

    def remove(self, name: str) -> None:
        """Takes out an utterance's label, if it has one."""
        with self._lock:
            if (lines := self._lines()).pop(name, None):
                self._write(lines)

    def _write(self, lines: dict[str, _Line]) -> None:
        write_text(self.path, "".join(f"{line.text}\n" for line in lines.values()))

    def _lines(self) -> dict[str, _Line]:
        lines: dict[str, _Line] = {}
        try:
            require(self.path.is_file() or not self.path.exists(), "It is not a plain file.")
            text = decode(self.path.read_bytes(), self.path) if self.path.exists() else ""
            for number, each in numbered_lines(text):
                with located(f"Line {number}"):
                    line = _parse(each, len(lines))
                    name = str(line.label.id)
                    require(name not in lines, f"the id {name!r} was used before.")
                lines[name] = line
        except InputError as error:
            raise UsageError(
                f"{self.path} is not a file with a label on each line. {error} "
                "Correct it, or choose another --labels."
            ) from None
        return lines


def _parse(text: str, number: int) -> _Line:
    """A line with no id goes by its `number`, which a removal would change. So it is given one."""
    try:
        record = json.loads(text)
    except ValueError:
        record = None
    require(isinstance(record, dict), "not a JSON object.")
    label = parse_alignment(record, number, "")
    return _Line(label, json.dumps(record | {"id": number}) if record.get("id") is None else text)
