"""The error that bad input raises, and the checks that raise it."""

import importlib
from types import ModuleType
from typing import Any


class InputError(ValueError):
    """A corpus or a setting cannot be used. The message gives the cause and the remedy."""


def require(condition: bool, message: str) -> None:
    """Raises `InputError` with `message` unless `condition` holds."""
    if not condition:
        raise InputError(message)


def require_range(settings: Any, low: float, high: float | None, *names: str) -> None:
    """Raises `InputError` unless each of these attributes is from `low` to `high`, inclusive."""
    wanted = f"{low} or more" if high is None else f"from {low} to {high}"
    for name in names:
        value = getattr(settings, name)
        inside = low <= value and (high is None or value <= high)
        require(inside, f"{name} is {value}. It must be {wanted}.")


def import_extra(module: str, extra: str) -> ModuleType:
    """Imports a library that comes with one of groundlab's extras."""
    try:
        return importlib.import_module(module)
    except ImportError:
        raise InputError(
            f"{module.partition('.')[0]} is not installed. "
            f"Install the extra that has it: pip install 'groundlab[{extra}]'."
        ) from None
