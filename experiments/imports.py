"""Imports what groundlab does not come with: its extras, and users' own modules."""

import importlib
import importlib.util
import os
import sys
import traceback
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType

import alignment.errors
from experiments.errors import MissingError, UsageError
from experiments.storage.files import Location


class _UserFolders:
    """Python's last resort for a top-level module, so that these folders shadow nothing."""

    def __init__(self) -> None:
        self.beside_configs: list[Path] = []

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        folders = [] if path is not None else [*self.beside_configs, Path.cwd()]
        return PathFinder.find_spec(name, [str(each) for each in folders if not _in_run(each)])


_FINDER = _UserFolders()


def search_folders(*folders: Location) -> list[Path]:
    """Makes the modules of `folders`, of earlier ones and of the working folder importable.

    Returns all but the last, for another process to search.
    """
    resolved = [Path(folder).resolve() for folder in folders]
    _FINDER.beside_configs = list(dict.fromkeys(resolved + _FINDER.beside_configs))
    if _FINDER not in sys.meta_path:
        sys.meta_path.append(_FINDER)
    importlib.invalidate_caches()
    return _FINDER.beside_configs


def import_user_module(name: str) -> ModuleType:
    """Imports the module that a config names. That config may be a stranger's."""
    parts = name.split(".")
    if parts[0] in sys.stdlib_module_names or "__main__" in parts[1:]:
        raise UsageError(f"{name} is a program or a part of Python. Give your module another name.")
    if name not in sys.modules:
        search_folders()
        for depth in range(len(parts)):  # Finding a module would import its package, unchecked.
            _import_checked(".".join(parts[: depth + 1]))
    return sys.modules[name]


def import_extra(module: str, extra: str) -> ModuleType:
    """Imports a library that comes with one of groundlab's extras, or names that extra."""
    try:
        return alignment.errors.import_extra(module, extra)
    except alignment.errors.InputError as error:
        raise UsageError(error) from None


def describe_error(error: BaseException, path: Location) -> tuple[str, bool]:
    """Returns an error in a user's file as one line, and whether a line of that file raised it."""
    frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename == os.fspath(path)]
    cause = " ".join(f"{type(error).__name__}: {error}".split()).rstrip(".")
    return f"{path}{f', line {frames[-1].lineno}' if frames else ''}: {cause}.", bool(frames)


def _import_checked(name: str) -> None:
    try:
        spec = importlib.util.find_spec(name)
    except (ImportError, ValueError):
        spec = None
    if spec is None or (spec.origin and _in_run(Path(spec.origin))):
        raise MissingError(
            f"The module {name} was not found. Install it, or work in its folder, or keep it "
            "beside the config file. Code is never imported from a run's or a sweep's folder."
        )
    try:
        importlib.import_module(name)
    except (Exception, SystemExit) as error:  # The user's own code can raise anything.
        cause, _ = describe_error(error, spec.origin or name)
        raise MissingError(f"The module {name} cannot be imported. {cause}") from None


def _in_run(path: Path) -> bool:
    marks = (("run.json", "config.json"), ("sweep.json", "trial-000"))
    folders = {*path.absolute().parents, path.resolve(), *path.resolve().parents}
    return any(all((f / name).exists() for name in pair) for f in folders for pair in marks)
