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


@contextlib.contextmanager
def holding_signals() -> Iterator[list[int]]:
    """Notes the first signal in a list, and raises `Stopped` for it at the end.

    A second acts at once. One that has another handler, such as submitit's, is left to that.
    """
    is_main = threading.current_thread() is threading.main_thread()
    held = [
        number for number, usual in _USUAL.items() if is_main and signal.getsignal(number) == usual
    ]
    received: list[int] = []

    def release() -> None:
        for number in held:
            signal.signal(number, _USUAL[number])

    def note(number: int, _: FrameType | None) -> None:
        received.append(number)
        release()
        _LOG.warning("Saving, and then stopping. Interrupt again to stop at once.")

    for number in held:
        signal.signal(number, note)
    try:
        yield received
    finally:
        release()
    if received:
        raise Stopped(received[0])
