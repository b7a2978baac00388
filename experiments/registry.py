"""Finds the components that a config names, and turns their fields into config fields and back."""

import contextlib
import dataclasses
import hashlib
import inspect
import json
import re
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any, Generic, TypeVar

from flax import traverse_util
from ml_collections import ConfigDict

from experiments.errors import MissingError, UsageError, mistakes
from experiments.imports import import_user_module

Component = TypeVar("Component")

_SOURCES: dict[str, str | None] = {}  # For each `module:Name` found, the hash of its source.


@dataclasses.dataclass(frozen=True)
class Kind(Generic[Component]):
    """A config field that names a component: by a built-in name, or as `module:Name`.

    Attributes:
        field: Such as `model.name`. The component's own fields join its section.
        protocol: What the component must subclass or, if that is a `Protocol`, have all of.
        builtin: The classes that go by a short name.
        default: The name to take where a config gives none.
    """

    field: str
    protocol: type
    builtin: Mapping[str, type[Component]]
    default: str | None = None

    def find(self, name: object) -> type[Component]:
        """Returns the class of that name. Nothing of it is called until it is known to be one."""
        if isinstance(name, str) and name in self.builtin:
            return self.builtin[name]
        if not (found := re.fullmatch(r"(\w+(?:\.\w+)*):(\w+)", str(name))):
            raise MissingError(
                f"{self.field} is {name!r}. Choose one of: {', '.join(self.builtin)}, "
                "or name your own as module:Name."
            )
        module = import_user_module(found[1])
        if not hasattr(module, found[2]):
            raise MissingError(f"{self.field} is {name}, but {module!r} has no {found[2]}.")
        if fault := self._fault(cls := getattr(module, found[2])):
            wanted = f"{self.protocol.__module__.partition('.')[0]}.{self.protocol.__name__}"
            raise UsageError(f"{self.field} is {name}, which {fault}. Name a complete {wanted}.")
        if name not in _SOURCES:
            _SOURCES[found[0]] = _hash_source(cls)
        return cls

    def named_in(self, config: ConfigDict | Mapping[str, Any]) -> type[Component]:
        """Returns the class that a config, or its fields by dotted name, ask for."""
        return self.find(flatten(config).get(self.field, self.default))

    def defaults(self, given: Mapping[str, Any], reserved: Collection[str] = ()) -> dict[str, Any]:
        """Returns this field and those of the component, which may not be `reserved` ones."""
        name = given.get(self.field, self.default)
        own = defaults_of(self.find(name), self.field.partition(".")[0])
        if taken := own.keys() & {self.field, *reserved}:
            raise UsageError(f"{min(taken)} has a meaning already. Rename that field of {name}.")
        return {self.field: name, **own}

    def build(self, config: ConfigDict, **more: Any) -> Component:
        """Returns the component that `config` names, with its settings."""
        return build(self.named_in(config), config, self.field.partition(".")[0], **more)

    def _fault(self, cls: object) -> str | None:
        if not isinstance(cls, type):
            return "is not a class"
        members = dict(inspect.getmembers_static(cls))
        lacking = {k for k, v in members.items() if getattr(v, "__isabstractmethod__", 0) is True}
        if self.protocol not in cls.__mro__:
            if not getattr(self.protocol, "_is_protocol", False):
                return f"does not subclass {self.protocol.__name__}"
            lacking |= {k for k in vars(self.protocol) if k[0] != "_"} - members.keys()
        return f"lacks {', '.join(sorted(lacking))}" if lacking else None


def defaults_of(cls: Any, section: str) -> dict[str, Any]:
    """Returns those fields of a dataclass whose default is a number, text or a tuple of them."""
    return {
        f"{section}.{field.name}": float(str(value)) if field.type in (float, "float") else value
        for field in _fields(cls)
        if isinstance(value := field.default, bool | int | float | str | tuple)
    }


def build(cls: type[Component], config: ConfigDict, section: str, **more: Any) -> Component:
    """Returns `cls`, validated, with its fields taken from a config's section."""
    given = flatten(config)
    own = {k.partition(".")[2]: given[k] for k in defaults_of(cls, section) if k in given} | more
    for field in _fields(cls):
        if field.name not in own and field.default is field.default_factory is dataclasses.MISSING:
            raise UsageError(f"{cls.__name__}.{field.name} has no default. Give it one.")
    with in_section(section):
        built = cls(**own)
        getattr(built, "validate", lambda: None)()
    return built


@contextlib.contextmanager
def in_section(name: str) -> Iterator[None]:
    """Gives a bad setting its full name. The libraries' messages begin with the short one."""
    try:
        yield
    except mistakes() as error:
        raise UsageError(f"{name}.{error}") from None


def source_hashes(config: ConfigDict) -> dict[str, str | None]:
    """Returns the SHA-256 of the module of each component that `config` names as `module:Name`."""
    return {name: digest for name, digest in _SOURCES.items() if name in flatten(config).values()}


def flatten(config: ConfigDict | Mapping[str, Any]) -> dict[str, Any]:
    """Returns the fields of `config` by dotted name."""
    nested = config.to_dict() if isinstance(config, ConfigDict) else dict(config)
    return dict(traverse_util.flatten_dict(nested, sep="."))


def fingerprint(config: ConfigDict | Mapping[str, Any], ignored: Collection[str] = ()) -> str:
    """Returns text that is the same for configs that differ only in the `ignored` fields."""
    fields = {name: value for name, value in flatten(config).items() if name not in ignored}
    return json.dumps(fields, sort_keys=True)


def _fields(cls: Any) -> list[dataclasses.Field[Any]]:
    return [f for f in dataclasses.fields(cls) if f.init] if dataclasses.is_dataclass(cls) else []


def _hash_source(cls: type) -> str | None:
    """A class from a notebook has no file."""
    path = getattr(inspect.getmodule(cls), "__file__", None)
    return hashlib.sha256(Path(path).read_bytes()).hexdigest() if path else None
