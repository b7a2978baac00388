"""Tells whoever can see a run's folder that it is training, and how fast."""

import contextlib
import json
import threading
import time
from collections.abc import Sequence
from typing import NamedTuple, Self

from etils import epath

from experiments.storage.files import write_json

_FILE = ".heartbeat.json"
_PERIOD = 15.0  # Seconds.
_SILENCE = 90.0  # After this long, the writer is taken to be dead. Clocks may differ a little.


class Beat(NamedTuple):
    """When a run last gave a sign of life, and its pace in the last chunk, if one has ended."""

    time: float
    seconds_per_step: float | None


class Heartbeat:
    """While entered, keeps a `Beat` fresh in each folder. A lock would not show on other hosts."""

    def __init__(self, folders: Sequence[epath.Path]) -> None:
        self._paths = [folder / _FILE for folder in folders]
        self._pace: float | None = None
        self._ended = threading.Event()
        self._thread = threading.Thread(target=self._keep_beating, daemon=True)

    def __enter__(self) -> Self:
        self._beat()
        self._since = time.monotonic()
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._ended.set()
        self._thread.join()
        for path in self._paths:
            with contextlib.suppress(OSError):
                path.unlink()

    def advance(self, steps: int) -> None:
        """Notes that `steps` were done since the last call."""
        now = time.monotonic()
        self._pace, self._since = (now - self._since) / steps, now

    def _keep_beating(self) -> None:
        while not self._ended.wait(_PERIOD):
            self._beat()

    def _beat(self) -> None:
        for path in self._paths:
            with contextlib.suppress(OSError):  # Training will meet the fault, and report it.
                write_json(path, Beat(time.time(), self._pace)._asdict())


def last_beat(folder: epath.Path) -> Beat | None:
    """Returns the run's last beat, if it is training now."""
    try:
        beat = Beat(**json.loads((folder / _FILE).read_bytes()))
    except (OSError, TypeError, ValueError):
        return None
    return beat if time.time() - beat.time < _SILENCE else None
