"""Turns the libraries' settings, which are dataclasses, into config sections and back."""

import contextlib
import dataclasses
import json
from collections.abc import Collection, Iterator
from typing import Any

from flax import traverse_util
from ml_collections import ConfigDict

import alignment
import spatial
from experiments.errors import UsageError
from experiments.files import absolute


def defaults_of(cls: Any, section: str) -> dict[str, Any]:
    """Returns the fields of a dataclass that have a default, other than Flax's own."""
    return {
        f"{section}.{field.name}": field.default
        for field in dataclasses.fields(cls)
        if isinstance(field.default, bool | int | float | str | tuple)
    }


def build(cls: Any, config: ConfigDict, section: str, **more: Any) -> Any:
    """Returns the dataclass `cls`, validated, with its fields taken from a config's section."""
    names = {field.name for field in dataclasses.fields(cls)} & set(config[section])
    with in_section(section):
        built = cls(**{name: config[section][name] for name in names}, **more)
        built.validate()
    return built


@contextlib.contextmanager
def in_section(name: str) -> Iterator[None]:
    """Gives a bad setting its full name. The libraries' messages begin with the short one."""
    try:
        yield
    except (alignment.InputError, spatial.InputError) as error:
        raise UsageError(f"{name}.{error}") from None


def with_absolute_paths(config: ConfigDict, *names: str) -> ConfigDict:
    """Returns a copy in which `init.run` and these `data` fields mean the same from any folder."""
    copy = ConfigDict(config.to_dict()).lock()
    for section, name in [(copy.init, "run"), *((copy.data, name) for name in names)]:
        section[name] = section[name] and str(absolute(section[name]))
    return copy


def fingerprint(config: ConfigDict, ignored: Collection[str] = ()) -> str:
    """Returns text that is the same for configs that differ only in the `ignored` fields."""
    fields = traverse_util.flatten_dict(config.to_dict(), sep=".")
    return json.dumps({k: v for k, v in fields.items() if k not in ignored}, sort_keys=True)
