"""Copies the Python that an exported predictor imports, so that it needs nothing more installed."""

import functools
import importlib.metadata
import importlib.resources
import sys
from pathlib import Path

import regex

from spatial import Reading

_OWN, _VENDORED = "spatial.text", "groundlab_text"  # A stranger may have another `spatial`.
_TEXT_MODULES = ("__init__.py", "numbers.py", "tokens.py", "vocabulary.py")


def vendored_files(reading: Reading) -> dict[str, bytes]:
    """Returns the run's own text handling, and the libraries that it and `jax.export` import."""
    files = {f"{_VENDORED}/{name}": read_source(_OWN, name) for name in _TEXT_MODULES}
    files |= _library("flatbuffers") | _library("rapidfuzz")  # The latter runs uncompiled too.
    if reading.respell or reading.lemmatize:
        files |= _library("simplemma", data="en.*")
    return {f"vendor/{name}": contents for name, contents in files.items()}


def read_source(package: str, name: str) -> bytes:
    """Returns a file of one of our packages, with its imports turned to the copies.

    `regex` is compiled and cannot be copied, so `re` gets its Unicode properties spelt out.
    """
    source = importlib.resources.files(package).joinpath(name).read_text(encoding="utf-8")
    source = source.replace(f"from {_OWN}", f"from {_VENDORED}")
    source = source.replace("import regex", "import re as regex")
    return regex.sub(r"\\p\{.+?\}", lambda found: _ranges(found[0]), source).encode()


@functools.cache
def _ranges(unicode_property: str) -> str:
    runs = regex.finditer(f"{unicode_property}+", "".join(map(chr, range(sys.maxunicode + 1))))
    return "".join(rf"\U{run.start():08x}-\U{run.end() - 1:08x}" for run in runs)


def _library(name: str, data: str | None = None) -> dict[str, bytes]:
    """Returns an installed library's Python files, its licences, and the files like `data`."""
    root = Path(str(importlib.resources.files(name)))
    paths = [*root.rglob("*.py"), *(root.rglob(data) if data else ())]
    files = {
        path.relative_to(root.parent).as_posix(): path.read_bytes()
        for path in paths
        if path.parent.name not in ("__pycache__", "__pyinstaller")
    }
    for path in importlib.metadata.files(name) or ():
        if path.name.upper().startswith("LICEN"):
            files[f"{name}/{path.name}"] = path.read_binary()
    return files
