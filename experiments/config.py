"""Loads configs, applies overrides, and compares them.

A config file sets the fields that define its experiment. Every other field takes its system's
default, so a file stays short, a misspelt field is caught, and a config saved before a field
existed still loads.
"""

import ast
import difflib
import json
import math
import numbers
import os
import runpy
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from etils import epath
from flax import traverse_util
from ml_collections import ConfigDict

from experiments.errors import UsageError
from experiments.imports import describe_error, search_folders
from experiments.registry import flatten
from experiments.storage.files import Location, is_remote
from experiments.storage.migrations import upgrade_config
from experiments.storage.relocation import relocate
from experiments.systems import SYSTEM

# They cannot affect training.
FREE_FIELDS = ("log.every", "log.to", "log.project", "checkpoint.every", "checkpoint.keep")

_LOOP_DEFAULTS = {"seed": 0, "log.every": 25, "checkpoint.every": 125, "checkpoint.keep": 2}
_TRACKER_DEFAULTS = {"log.to": "none", "log.project": "groundlab"}
_TRACKERS = ("none", "wandb", "mlflow")
_WHAT_A_CONFIG_IS = (
    "A config is a JSON object, or a Python file whose get_config() returns a ConfigDict."
)
_TYPE_NAMES = {
    bool: "true or false",
    int: "a whole number",
    float: "a number",
    str: "text",
}
_TUPLES: dict[type, str] = {
    bool: "true and false",
    int: "whole numbers, such as (3,6,3)",
    float: "numbers, such as (0.9,0.99)",
    str: "words, such as player,team",
}


def load_config(name_or_file: Location, overrides: Mapping[str, Any] | None = None) -> ConfigDict:
    """Returns a locked config that has every field.

    Args:
        name_or_file: A built-in config's name, a Python file with a `get_config()`, or a JSON
            file such as a run's `config.json`.
        overrides: Values by dotted name, such as `{"train.epochs": 10}`. Text is read as the
            field's type.
    """
    return resolve(override(read_config(name_or_file), overrides or {}))


def read_config(name_or_file: Location) -> dict[str, Any]:
    """Returns the fields that a config file itself sets, by dotted name."""
    path = _find(os.fspath(name_or_file))
    config = _call(path, "get_config")
    if not isinstance(config, ConfigDict | dict):
        raise UsageError(f"{path} gives a {type(config).__name__}. {_WHAT_A_CONFIG_IS}")
    return restore_config(config, path.parent) if path.suffix == ".json" else flatten(config)


def restore_config(stored: Mapping[str, Any], folder: Location) -> dict[str, Any]:
    """Returns the fields of a config that was stored in `folder`, as they apply today and here."""
    return relocate(upgrade_config(flatten(stored)), folder)


def read_sweep(name_or_file: Location) -> Any:
    """Returns what a config file's `get_sweep()` does, or `None` if it has none."""
    path = _find(os.fspath(name_or_file))
    return None if path.suffix == ".json" else _call(path, "get_sweep")


def override(fields: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Returns `fields` with `changes`. A component that is replaced takes its own fields along."""
    changed = {**fields, **changes}
    if "system" not in fields:
        return changed
    before, after = (SYSTEM.named_in(each).defaults(each) for each in (fields, changed))
    gone = before.keys() - after.keys() - changes.keys()
    return {name: value for name, value in changed.items() if name not in gone}


def resolve(given: Mapping[str, Any]) -> ConfigDict:
    """Returns the locked config that has the dotted fields `given`, and defaults for the rest."""
    system = given.get("system")
    fields = {
        "system": system,
        **_LOOP_DEFAULTS,
        **_TRACKER_DEFAULTS,
        "init.run": "",
        "init.step": "",
        **SYSTEM.find(system).defaults(given),
    }
    for name, value in given.items():
        if name not in fields:
            raise UsageError(f"The config has no field {name}. {_suggest(name, list(fields))}")
        fields[name] = _convert(name, value, fields[name])
    for name in _LOOP_DEFAULTS:
        least = 0 if name == "seed" else 1
        if not least <= fields[name] < 2**32:
            raise UsageError(f"{name} is {fields[name]}. It must be from {least} to {2**32 - 1}.")
    if fields["log.to"] not in _TRACKERS:
        raise UsageError(f"log.to is {fields['log.to']!r}. Choose one of: {', '.join(_TRACKERS)}.")
    return ConfigDict(traverse_util.unflatten_dict(fields, sep=".")).lock()


def differences(old: ConfigDict, new: ConfigDict) -> dict[str, tuple[Any, Any]]:
    """Returns the old and the new value of each field that differs. An absent one is `None`."""
    before, after = flatten(old), flatten(new)
    pairs = {name: (before.get(name), after.get(name)) for name in sorted(before | after)}
    return {name: pair for name, pair in pairs.items() if pair[0] != pair[1]}


def free_changes(old: ConfigDict, new: ConfigDict) -> dict[str, Any]:
    """Returns the new values that a run may resume with. Its data is known by checksum."""
    paths = SYSTEM.find(old.system).paths
    return {
        name: after
        for name, (before, after) in differences(old, new).items()
        if name in FREE_FIELDS
        or (name in paths and before and after)
        or (name == "init.run" and before and after and not epath.Path(before).exists())
    }


def require_same(
    old: ConfigDict, new: ConfigDict, holder: str, remedy: str, ignored: Collection[str] = ()
) -> None:
    """Raises `UsageError` with the differences, unless `new` is `old` or only trains for longer."""
    changes = {name: pair for name, pair in differences(old, new).items() if name not in ignored}
    field = SYSTEM.find(old.system).length_field
    if field in changes and (changes[field][1] or 0) > changes[field][0]:
        del changes[field]
    if changes:
        listing = "".join(f"\n  {k}: {a!r} in the run, {b!r} now" for k, (a, b) in changes.items())
        growth = f" Only {field} may grow." if field else ""
        raise UsageError(f"{holder} with another config:{listing}\n{remedy}{growth}")


def builtin_configs() -> dict[str, Path]:
    """Returns the file of each built-in config, by name."""
    package = Path(__file__).parent
    # A wheel carries them as data inside this package. A checkout has them at its top level.
    folder = package / "configs" if (package / "configs").is_dir() else package.parent / "configs"
    return {path.stem: path for path in sorted(folder.glob("*.py"))}


def _find(name_or_file: str) -> epath.Path:
    builtin = builtin_configs()
    path = epath.Path(builtin.get(name_or_file, name_or_file)).expanduser()
    if not path.exists() or path.is_dir():
        raise UsageError(
            f"There is no config {name_or_file!r}. "
            f"Give the path of a config file, or one of: {', '.join(builtin)}."
        )
    if name_or_file not in builtin and not is_remote(path):
        search_folders(path.parent)
    return path


def _call(path: epath.Path, function: str) -> Any:
    """Returns a JSON file's contents, or the result of a Python file's function if it has it."""
    try:
        if path.suffix == ".json":
            return json.loads(path.read_bytes())
        return runpy.run_path(str(path)).get(function, lambda: None)()
    except Exception as error:  # The user's own code can raise anything.
        cause, has_line = describe_error(error, path)
        raise UsageError(
            f"{cause} {'Correct that line.' if has_line else _WHAT_A_CONFIG_IS}"
        ) from None


def _suggest(name: str, fields: list[str]) -> str:
    if inside := [field for field in fields if field.startswith(f"{name}.")]:
        return f"That is a section. Choose from: {', '.join(inside)}."
    section, _, leaf = name.rpartition(".")
    meant = [own] if (own := name.removeprefix("config.")) in fields else []
    close = meant or [field for field in fields if f".{field}".endswith(f".{leaf}")]
    if close := close or difflib.get_close_matches(name, fields, n=1, cutoff=0.8):
        return f"Did you mean {' or '.join(close)}?"
    siblings = [field for field in fields if field.startswith(f"{section}.")]
    return f"Choose from: {', '.join(siblings or fields)}."


def _convert(name: str, given: Any, default: Any) -> Any:
    kind, value = type(default), os.fspath(given) if isinstance(given, os.PathLike) else given
    if kind is str and type(value) is int:  # Such as a step, or a game's name.
        return str(value)
    if kind is tuple:
        return _convert_tuple(name, given, default)
    if isinstance(value, str) and kind is not str:
        value = _parse(value, kind)
    if kind in (int, float):
        is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
        if is_number and math.isfinite(value) and kind(value) == value:
            return kind(value)
    elif isinstance(value, kind):
        return value
    raise UsageError(f"{name} is {given!r}. It must be {_TYPE_NAMES[kind]}.")


def _convert_tuple(name: str, given: Any, default: tuple[Any, ...]) -> tuple[Any, ...]:
    kind = next((each for each in (float, int, bool) if each in map(type, default)), str)
    items = given
    if isinstance(given, str):  # Words need no quotes or brackets: player,team.
        items = [word for part in given.strip("()[] ").split(",") if (word := part.strip(" '\""))]
    try:
        listed = items if isinstance(items, list | tuple) else [items]
        return tuple(_convert(name, item, kind()) for item in listed)
    except UsageError:
        raise UsageError(f"{name} is {given!r}. It must be a tuple of {_TUPLES[kind]}.") from None


def _parse(text: str, kind: type) -> Any:
    if kind is bool:
        return {"true": True, "1": True, "false": False, "0": False}.get(text.lower())
    try:
        return ast.literal_eval(text)
    except (SyntaxError, ValueError):
        return None
