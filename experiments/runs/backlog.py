"""What a run has kept in memory, and has yet to write in its own folder."""

import dataclasses
import json
from collections.abc import Iterable, Mapping
from typing import Any, Self

import jax
import msgspec
import numpy as np
import zstandard

from experiments.runs.serialization import pack


class Snapshot:
    """A step on the host. Its arrays are packed on first use, which most steps never see."""

    def __init__(self, metadata: dict[str, Any], **items: Any) -> None:
        self.metadata, self._items = metadata, items

    @classmethod
    def take(cls, metadata: dict[str, Any], state: Any, weights: Any) -> Self:
        """Copies the arrays, since training on may overwrite them."""
        return cls(metadata, **jax.tree.map(np.array, {"state": state, "weights": weights}))

    def packed(self, name: str) -> bytes:
        """Returns its `state` or its `weights`, as `pack` gives them."""
        if not isinstance(item := self._items[name], bytes):
            self._items[name] = item = pack(item)
        return item


class Records:
    """Each validation example's scores at one step. They too are packed on first use."""

    def __init__(self, records: Iterable[Mapping[str, Any]] | bytes) -> None:
        self._records = records

    def packed(self) -> bytes:
        """Returns them as compressed JSON Lines."""
        if not isinstance(records := self._records, bytes):
            encode = json.JSONEncoder(default=lambda array: array.tolist()).encode
            lines = "".join(encode(record) + "\n" for record in records)
            self._records = records = zstandard.compress(lines.encode(), level=1)
        return records

    def lines(self) -> bytes:
        """Returns them as JSON Lines."""
        return zstandard.decompress(self.packed())


@dataclasses.dataclass(frozen=True)
class Backlog:
    """The checkpoints and the records, by step."""

    steps: Mapping[int, Snapshot] = dataclasses.field(default_factory=dict)
    scores: Mapping[int, Records] = dataclasses.field(default_factory=dict)

    def to_bytes(self) -> bytes:
        """Returns it as MessagePack."""
        steps = {
            step: (each.metadata, each.packed("state"), each.packed("weights"))
            for step, each in self.steps.items()
        }
        scores = {step: each.packed() for step, each in self.scores.items()}
        return msgspec.msgpack.encode((steps, scores))

    @classmethod
    def from_bytes(cls, contents: bytes) -> Self:
        """Undoes `to_bytes`."""
        steps, scores = msgspec.msgpack.decode(contents)
        return cls(
            {k: Snapshot(metadata, state=x, weights=w) for k, (metadata, x, w) in steps.items()},
            {step: Records(each) for step, each in scores.items()},
        )
