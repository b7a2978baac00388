"""Joins a system's record of each example with the keys that the user gave it."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

_LOG = logging.getLogger(__name__)
_PREFIX = "task."


def with_own_keys(
    records: Sequence[Mapping[str, Any]], extras: Sequence[Mapping[str, Any]]
) -> list[dict[str, Any]]:
    """Returns each record after its `extras`. A key that any record has too becomes `task.KEY`."""
    ours, theirs = ({key for each in side for key in each} for side in (records, extras))
    renamed: dict[str, str] = {}
    for key in sorted(ours & theirs):
        name = _PREFIX + key
        while name in {*ours, *theirs, *renamed.values()}:
            name = _PREFIX + name
        renamed[key] = name
        _LOG.warning("The scores have a %r too, so the tasks' own is kept as %r.", key, name)
    return [
        {renamed.get(key, key): value for key, value in own.items()} | dict(record)
        for record, own in zip(records, extras, strict=True)
    ]
