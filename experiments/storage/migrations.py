"""Brings what an earlier release stored up to today's format, in memory. Files stay as they are.

No other module knows a former name. A checkpoint carries its own format version, since a run that
is resumed after an upgrade holds steps of both.

Format 2 stores arrays under the names of their fields. Format 1 had shorter ones, and its
`TrainState` had no `collections` or `squares`. Its joint aligner learned no stems or numbers, and
is today's with none.
"""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from experiments.errors import UsageError

FORMAT_VERSION = 2

# Each entry has all the keys of one kind of record in format 1, and what they are called now.
_RECORDS_OF_FORMAT_1 = (
    {  # `spatial.TrainState`.
        "params": "params",
        "average": "ema_params",
        "optimizer": "opt_state",
        "updates": "step",
    },
    {  # The joint aligner's `Params`.
        "topics": "base_words",
        "words": "value_words",
        "voices": "mixture",
        "mentions": "salience",
        "ghosts": "null_events",
        "lag": "lag",
        "phase": "type_lag",
        "lead": "previous_lag",
        "within": "jump_within",
        "between": "jump_between",
        "moves": "transitions",
        "roles": "roles",
        "timely": "activity",
    },
    {  # Its `Symbols`.
        "words": "words",
        "usual": "unigram",
        "types": "types",
        "type_shares": "type_shares",
        "type_values": "type_values",
    },
    {  # Its `Templates`.
        "texts": "texts",
        "uses": "uses",
        "values": "values",
        "types": "types",
        "told": "mentioned",
        "logged": "logged",
    },
)


def require_readable(folder: object, version: object) -> None:
    """Raises `UsageError` unless this release reads that version of a run or a sweep."""
    if version not in range(1, FORMAT_VERSION + 1):
        raise UsageError(
            f"{folder} has format version {version}, and this release reads up to "
            f"{FORMAT_VERSION}. Upgrade groundlab."
        )


def upgrade_arrays(tree: Any, version: int) -> Any:
    """Returns a checkpoint's weights or state under today's names."""
    if not isinstance(tree, dict):
        return tree
    records = _RECORDS_OF_FORMAT_1 if version == 1 else ()
    names = next((each for each in records if each.keys() == tree.keys()), {})
    upgraded = {names.get(key, key): upgrade_arrays(value, version) for key, value in tree.items()}
    if version == 1 and {"lexicon", "splits", "tables"} <= upgraded.keys():
        return _with_empty_lexicon(upgraded)
    if {"params", "ema_params", "opt_state", "step"} <= upgraded.keys():
        return {"collections": {}, "squares": None} | upgraded
    return upgraded


def _with_empty_lexicon(trellis: dict[Any, Any]) -> dict[str, Any]:
    copied = json.loads(np.asarray(trellis.pop("copied", [])).tobytes() or "[]")
    return trellis | {
        "symbols": trellis["lexicon"],
        "lexicon": np.frombuffer(json.dumps({"copied": copied}).encode(), np.uint8),
        "sided": np.zeros(len(trellis["tables"]["salience"]), bool),
        "coverage": np.zeros((), np.float32),
    }


def upgrade_config(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Returns a stored config's fields, by dotted name, with today's values."""
    upgraded = dict(fields)
    if fields.get("system") == "alignment" and "model.without" in fields:
        parts = json.dumps(fields["model.without"])  # A list, or text as it was typed.
        upgraded["model.without"] = json.loads(parts.replace("ghosts", "null_events"))
    return upgraded


def upgrade_assets(system: str, assets: Mapping[str, Any]) -> dict[str, Any]:
    """Returns a run's assets. A vocabulary that does not say how it split words did so at marks."""
    upgraded = dict(assets)
    if system in ("spatial", "blocks", "alignment"):
        upgraded["vocabulary"] = {"splitting": "alphanumeric", **assets["vocabulary"]}
    return upgraded
