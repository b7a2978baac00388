"""From plain values, in a file or in code, to an event's attributes."""

import json
import math
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import regex

_HEADER_WORD = regex.compile(r"(?:[\p{L}\p{N}.]\p{M}*)+")
_COLLECTIONS = (list, tuple, set, frozenset, np.ndarray)


def normalize(name: object) -> str:
    """Returns a header in lower case, with underscores between its words."""
    return "_".join(_HEADER_WORD.findall(str(name).casefold())) or str(name)


def as_attributes(fields: Iterable[tuple[str, Any]]) -> dict[str, tuple[str, ...]]:
    """Returns each attribute's values. A list gives several, and an object dotted attributes."""
    attributes: dict[str, tuple[str, ...]] = {}
    for name, value in (pair for key, field in fields for pair in _flatten(field, key)):
        attributes[name] = tuple(dict.fromkeys((*attributes.get(name, ()), value)))
    return attributes


def as_text(value: Any) -> str:
    """Returns a scalar as text, the same for 1, 1.0 and "1". A missing one is empty."""
    if isinstance(value, str):
        return unicodedata.normalize("NFC", " ".join(value.split()))
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, np.generic):
        return as_text(value.item())
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return json.dumps(value, default=str)


def _flatten(value: Any, name: str) -> Iterator[tuple[str, str]]:
    if isinstance(value, Mapping):
        for key, inner in value.items():
            yield from _flatten(inner, f"{name}.{normalize(key)}")
    elif isinstance(value, _COLLECTIONS):
        for inner in sorted(value, key=str) if isinstance(value, set | frozenset) else value:
            yield from _flatten(inner, name)
    elif text := as_text(value):
        yield name, text
