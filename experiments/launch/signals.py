"""Lets training save before Ctrl-C or SIGTERM stops it."""

import contextlib
import logging
import signal
import threading
from collections.abc import Iterator
from types import FrameType
from typing import Any

from experiments.errors import Stopped

_LOG = logging.getLogger(__name__)
_USUAL: dict[int, Any] = {signal.SIGINT: signal.default_int_handler, signal.SIGTERM: signal.SIG_DFL}
_RECEIVED: list[int] = []


def request_stop(number: int) -> None:
    """Has training save and stop after its next chunk, for a signal that has its own handler."""
    _RECEIVED.append(number)


@contextlib.contextmanager
def holding_signals() -> Iterator[list[int]]:
    """Notes the first signal in a list, and raises `Stopped` for it at the end.

    A second acts at once. One that has another handler is left to that.
    Another thread sees the list of the main one.
    """
    if threading.current_thread() is not threading.main_thread():
        yield _RECEIVED
        return
    held = [number for number, usual in _USUAL.items() if signal.getsignal(number) == usual]

    def release() -> None:
        for number in held:
            signal.signal(number, _USUAL[number])

    def note(number: int, _: FrameType | None) -> None:
        request_stop(number)
        release()
        _LOG.warning("Saving, and then stopping. Interrupt again to stop at once.")

    for number in held:
        signal.signal(number, note)
    try:
        yield _RECEIVED
    finally:
        release()
        received = max(_RECEIVED, default=0)
        _RECEIVED.clear()
    if received:
        raise Stopped(received)
