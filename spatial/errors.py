"""The error that bad input raises, and the checks that raise it."""

import contextlib
from collections.abc import Collection, Iterator
from typing import Any


class InputError(ValueError):
    """A task, data set or setting cannot be used. The message gives the cause and the remedy."""


class MissingExtraError(InputError, ImportError):
    """What was asked for needs a package that only an extra installs."""


def require(condition: bool, message: str) -> None:
    """Raises `InputError` with `message` unless `condition` holds."""
    if not condition:
        raise InputError(message)


def require_choice(name: str, value: str, choices: Collection[str]) -> None:
    """Raises `InputError` unless the setting `name` is one of `choices`."""
    require(value in choices, f"{name} is {value!r}. Choose one of: {', '.join(choices)}.")


def require_positive(settings: Any, *names: str) -> None:
    """Raises `InputError` unless each of these attributes is above 0."""
    for name in names:
        value = getattr(settings, name)
        require(value > 0, f"{name} is {value}. It must be above 0.")


def require_fraction(settings: Any, *names: str) -> None:
    """Raises `InputError` unless each of these attributes lies in [0, 1)."""
    for name in names:
        value = getattr(settings, name)
        require(0 <= value < 1, f"{name} is {value}. It must be at least 0 and below 1.")


@contextlib.contextmanager
def needing_extra(extra: str) -> Iterator[None]:
    """Makes a failed import name the extra that has the package."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f"{error.name} is not installed. Get it with: pip install 'groundlab[{extra}]'."
        ) from None
