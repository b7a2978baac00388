"""Imports what is optional."""

from types import ModuleType

import alignment.errors
from experiments.errors import UsageError


def import_extra(module: str, extra: str) -> ModuleType:
    """Imports a library that comes with one of groundlab's extras, or names that extra."""
    try:
        return alignment.errors.import_extra(module, extra)
    except alignment.errors.InputError as error:
        raise UsageError(error) from None
