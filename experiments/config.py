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
import traceback
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from flax import traverse_util
from ml_collections import ConfigDict

from experiments.errors import UsageError
from experiments.systems import find_system

_LOOP_DEFAULTS = {"seed": 0, "log.every": 25, "checkpoint.every": 125, "checkpoint.keep": 2}
_TYPE_NAMES = {
    bool: "true or false",
    int: "a whole number",
    float: "a number",
    str: "text",
}


def load_config(
    name_or_file: str | os.PathLike[str], overrides: Mapping[str, Any] | None = None
) -> ConfigDict:
    """Returns a locked config that has every field.

    Args:
        name_or_file: A built-in config's name, a Python file with a `get_config()`, or a JSON
            file such as a run's `config.json`.
        overrides: Values by dotted name, such as `{"train.epochs": 10}`. Text is read as the
            field's type.
    """
    return resolve(flatten(_read(_find(os.fspath(name_or_file)))) | dict(overrides or {}))


def resolve(given: Mapping[str, Any]) -> ConfigDict:
    """Returns the locked config that has the dotted fields `given`, and defaults for the rest."""
    system = given.get("system")
    fields = {"system": system, **_LOOP_DEFAULTS, **find_system(system).defaults(given)}
    for name, value in given.items():
        if name not in fields:
            raise UsageError(f"The config has no field {name}. {_suggest(name, list(fields))}")
        fields[name] = _convert(name, value, fields[name])
    for name in _LOOP_DEFAULTS:
        least = 0 if name == "seed" else 1
        if not least <= fields[name] < 2**32:
            raise UsageError(f"{name} is {fields[name]}. It must be from {least} to {2**32 - 1}.")
    return ConfigDict(traverse_util.unflatten_dict(fields, sep=".")).lock()


def flatten(config: ConfigDict | Mapping[str, Any]) -> dict[str, Any]:
    """Returns the fields of `config` by dotted name."""
    nested = config.to_dict() if isinstance(config, ConfigDict) else config
    return dict(traverse_util.flatten_dict(nested, sep="."))


def differences(old: ConfigDict, new: ConfigDict) -> dict[str, tuple[Any, Any]]:
    """Returns the old and the new value of each field that differs. An absent one is `None`."""
    before, after = flatten(old), flatten(new)
    pairs = {name: (before.get(name), after.get(name)) for name in sorted(before | after)}
    return {name: pair for name, pair in pairs.items() if pair[0] != pair[1]}


def builtin_configs() -> dict[str, Path]:
    """Returns the file of each built-in config, by name."""
    package = Path(__file__).parent
    # A wheel carries them as data inside this package. A checkout has them at its top level.
    folder = package / "configs" if (package / "configs").is_dir() else package.parent / "configs"
    return {path.stem: path for path in sorted(folder.glob("*.py"))}


def _find(name_or_file: str) -> Path:
    builtin = builtin_configs()
    path = builtin.get(name_or_file, Path(name_or_file).expanduser())
    if not path.is_file():
        raise UsageError(
            f"There is no config {name_or_file!r}. "
            f"Give the path of a config file, or one of: {', '.join(builtin)}."
        )
    return path


def _read(path: Path) -> ConfigDict | dict[str, Any]:
    remedy = "A config is a JSON object, or a Python file whose get_config() returns a ConfigDict."
    try:
        if path.suffix == ".json":
            config = json.loads(path.read_bytes())
        else:
            config = runpy.run_path(str(path))["get_config"]()
    except Exception as error:  # The user's own code can raise anything.
        frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename == str(path)]
        where = f"{path}, line {frames[-1].lineno}" if frames else path
        cause = " ".join(f"{type(error).__name__}: {error}".split()).rstrip(".")
        raise UsageError(
            f"{where}: {cause}. {'Correct that line.' if frames else remedy}"
        ) from None
    if not isinstance(config, ConfigDict | dict):
        raise UsageError(f"{path} gives a {type(config).__name__}. {remedy}")
    return config


def _suggest(name: str, fields: list[str]) -> str:
    if inside := [field for field in fields if field.startswith(f"{name}.")]:
        return f"That is a section. Choose from: {', '.join(inside)}."
    section, _, leaf = name.rpartition(".")
    close = [field for field in fields if field.endswith(f".{leaf}")]
    if close := close or difflib.get_close_matches(name, fields, n=1, cutoff=0.8):
        return f"Did you mean {' or '.join(close)}?"
    siblings = [field for field in fields if field.startswith(f"{section}.")]
    return f"Choose from: {', '.join(siblings or fields)}."


def _convert(name: str, given: Any, default: Any) -> Any:
    kind, value = type(default), os.fspath(given) if isinstance(given, os.PathLike) else given
    if kind is tuple:
        return _convert_tuple(name, given, of_numbers=any(type(item) is int for item in default))
    if isinstance(value, str) and kind is not str:
        value = _parse(value, kind)
    if kind in (int, float):
        is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
        if is_number and math.isfinite(value) and kind(value) == value:
            return kind(value)
    elif isinstance(value, kind):
        return value
    raise UsageError(f"{name} is {given!r}. It must be {_TYPE_NAMES[kind]}.")


def _convert_tuple(name: str, given: Any, of_numbers: bool) -> tuple[Any, ...]:
    value = given
    if isinstance(given, str) and of_numbers:
        value = _parse(given, tuple)
    elif isinstance(given, str):  # Words need no quotes or brackets: player,team.
        value = [word for part in given.strip("()[]").split(",") if (word := part.strip(" '\""))]
    items = value if isinstance(value, list | tuple) else [value]
    if all(type(item) is int or (type(item) is str and not of_numbers) for item in items):
        return tuple(items if of_numbers else map(str, items))
    wanted = "whole numbers, such as (3,6,3)" if of_numbers else "words, such as player,team"
    raise UsageError(f"{name} is {given!r}. It must be a tuple of {wanted}.")


def _parse(text: str, kind: type) -> Any:
    if kind is bool:
        return {"true": True, "1": True, "false": False, "0": False}.get(text.lower())
    try:
        return ast.literal_eval(text)
    except (SyntaxError, ValueError):
        return None
