"""Copies a run's folder to its tracker, from a thread that training never waits for.

The folder is the only buffer. Each update sends the steps that the tracker lacks, so catching up
after an outage, a resume or a change of tracker is no special case.
"""

import functools
import io
import logging
import queue
import threading
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

from experiments.launch import hosts
from experiments.runs.folder import Run
from experiments.runs.trackers import RECORDS, Identity, Outcome, Record
from experiments.storage.files import absolute, is_remote, write_text

_LOG = logging.getLogger(__name__)
_FILE = "tracker-id.txt"
_HOME = "tracker_home"  # In the manifest: which folder that id was given to.
_PATIENCE = 30.0  # Seconds to wait, once training is over, for a tracker that takes nothing.
_TICK = 0.05
_EXHIBITS = 2


class Mirror:
    """While entered, keeps a run's record up to date. No fault of the tracker is raised.

    Attributes:
        has_failed: Whether the run has diverged.
    """

    def __init__(self, run: Run, length: int) -> None:
        self._run, self._length, self._tracker = run, length, run.config.log.to
        self._identity, self._sender = _identify(run), _sender(self._tracker)
        self._record: Record | None = None
        self._sent = 0
        self.has_failed = self._is_queued = False

    def __enter__(self) -> Self:
        self.update()
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        outcome: Outcome = "failed" if self.has_failed or isinstance(error, Exception) else "paused"
        if self._length in self._run.checkpoints.steps():
            outcome = "finished"
        figures = self._exhibits() if outcome == "finished" and not error else {}
        if not self._sender.call(lambda: self._close(outcome, figures)):
            _LOG.warning(
                "%s may lack some of %s. That folder has it all: `groundlab train` with its "
                "config.json sends the rest.",
                self._tracker,
                self._run.folder,
            )

    def update(self) -> None:
        """Has the steps that were logged since the last update sent, and returns at once."""
        if not self._is_queued:
            self._is_queued = True
            self._sender.submit(self._send)

    def _send(self) -> Record:
        self._is_queued = False
        if not self._record:
            self._record = RECORDS[self._tracker](self._identity, self._run.config)
            self._sent = self._record.step
        if rows := [row for row in self._run.history() if row["step"] > self._sent]:
            self._record.log(rows)
            self._sent = rows[-1]["step"]
        return self._record

    def _close(self, outcome: Outcome, figures: dict[str, Any]) -> None:
        from PIL import Image  # noqa: PLC0415  It comes with Matplotlib, which is slow to import.

        from experiments.runs.curves import curves  # noqa: PLC0415

        record = self._send()
        try:
            for name, figure in {"curves": curves(self._run.history()), **figures}.items():
                if figure:
                    figure.savefig(png := io.BytesIO(), format="png", dpi=110)
                    record.show(name, Image.open(png))
        finally:
            record.close(outcome)

    def _exhibits(self) -> dict[str, Any]:
        """Returns drawings of the best and the worst predictions, where the system makes any."""
        # Every host would have to take part in reading a checkpoint.
        if not (hosts.is_alone() and self._run.validation(self._length)):
            return {}
        try:
            review = self._run.system.review(self._run.load(), "validation", "", _EXHIBITS)
        except Exception as error:  # A user's own system can raise anything.
            _LOG.warning("No predictions are drawn for %s: %s", self._tracker, error)
            return {}
        return {
            f"{kind}-{place}": exhibit.figure
            for kind, each in review.exhibits.items()
            for place, exhibit in enumerate(each, start=1)
        }


class _Sender:
    """Makes a process's calls to one tracker, in order. Python exits without waiting for it."""

    def __init__(self, tracker: str) -> None:
        self._tracker, self._waited, self._is_down = tracker, 0.0, False
        self._tasks: queue.SimpleQueue[tuple[Callable[[], object], queue.SimpleQueue[bool]]]
        self._tasks = queue.SimpleQueue()
        threading.Thread(target=self._work, name=tracker, daemon=True).start()

    def submit(self, task: Callable[[], object]) -> queue.SimpleQueue[bool]:
        """Returns where it will say whether `task` succeeded."""
        self._tasks.put((task, answer := queue.SimpleQueue[bool]()))
        return answer

    def call(self, task: Callable[[], object]) -> bool:
        """Returns whether `task` succeeded in time. All runs share the patience until one does."""
        answer = self.submit(task)
        while self._waited < _PATIENCE:
            try:
                return answer.get(timeout=_TICK)
            except queue.Empty:
                self._waited += _TICK
        return False

    def _work(self) -> None:
        while True:
            task, answer = self._tasks.get()
            try:
                task()
            except Exception as error:  # Each library has errors of its own.
                if not self._is_down:
                    cause = " ".join(f"{type(error).__name__}: {error}".split())
                    _LOG.warning("Training goes on, but %s failed. %s", self._tracker, cause)
                self._is_down = True
            else:
                self._waited, self._is_down = 0.0, False
            answer.put(not self._is_down)


_sender = functools.cache(_Sender)


def _identify(run: Run) -> Identity:
    """A copy gets a new id. A folder is the same if it has kept its path or, moved, its inode."""
    folder, path = absolute(run.folder), run.folder / _FILE
    here = [str(folder), *([] if is_remote(folder) else [Path(folder).stat().st_ino])]
    if not (path.exists() and {*here} & {*(run.noted(_HOME) or here)}):
        write_text(path, uuid.uuid4().hex)
    run.note(_HOME, here)
    sweep = folder.parent.name if (folder.parent / "sweep.json").exists() else None
    name = f"{sweep}/{folder.name}" if sweep else folder.name
    return Identity(path.read_text().strip(), name, sweep)
