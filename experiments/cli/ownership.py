"""Tells a person's labels from alignments that a command wrote, which have the same form."""

import contextlib
import hashlib
import json
import re
from pathlib import Path

from experiments.storage.files import write_text
from experiments.storage.folders import cache_folder
from experiments.storage.relocation import digest

_FRAGMENTS = re.compile(rb'\W*\{.*?"fragments"\s*:', re.DOTALL)  # Even if a line is broken.


def note_output(path: Path) -> None:
    """Remembers that a command wrote the file as it now is, so that another may replace it."""
    if _has_fragments(path):
        with contextlib.suppress(OSError):
            write_text(_note(path), digest(path))


def holds_labels(path: Path) -> bool:
    """Returns whether the file has alignments that a person may have written or corrected."""
    if not _has_fragments(path):
        return False
    if (note := _note(path)).exists():
        return note.read_text() != digest(path)
    try:  # The notes are only a cache. Without one, a method's confidences show its hand.
        records = [*map(json.loads, path.read_bytes().splitlines())]
        rated = ["confidence" in fragment for each in records for fragment in each["fragments"]]
    except (ValueError, LookupError, TypeError):
        return True
    is_plain = all(each.keys() == {"id", "fragments"} for each in records)
    return not ((is_plain and rated and all(rated)) or all("gold" in each for each in records))


def _has_fragments(path: Path) -> bool:
    """Dropping zero bytes makes this hold in UTF-16 too."""
    return path.is_file() and bool(_FRAGMENTS.match(path.read_bytes().replace(b"\0", b"")))


def _note(path: Path) -> Path:
    return cache_folder() / "outputs" / hashlib.sha256(bytes(path.resolve())).hexdigest()
