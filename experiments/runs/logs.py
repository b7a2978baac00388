"""Writes a run's metrics to `metrics.jsonl` and to TensorBoard, and reads them back."""

import json
import logging
import math
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from etils import epath

from experiments.errors import UsageError
from experiments.storage.files import is_remote, write_text
from experiments.systems.base import Objective

METRICS, TENSORBOARD = "metrics.jsonl", "tensorboard"
SUPERSEDED = "metrics-superseded.jsonl"

_LOG = logging.getLogger(__name__)


class MetricLog:
    """Continues a run's logs after `step`. What was logged later moves to `SUPERSEDED`."""

    def __init__(self, folder: epath.Path, step: int) -> None:
        # It imports PyTorch, if that is there. Unlike `SummaryWriter`, it has no thread to fail in.
        from tensorboardX.event_file_writer import EventsWriter  # noqa: PLC0415
        from tensorboardX.proto import event_pb2  # noqa: PLC0415

        self._folder, history = folder, read_history(folder)
        self._lines = [json.dumps(row) + "\n" for row in history if row["step"] <= step]
        if later := [json.dumps(row) + "\n" for row in history if row["step"] > step]:
            kept = folder / SUPERSEDED
            write_text(kept, (kept.read_text() if kept.exists() else "") + "".join(later))
            _LOG.info("Steps after %d have no checkpoint. Their metrics are now in %s.", step, kept)
        write_text(folder / METRICS, "".join(self._lines))
        # Nothing can be appended to in a bucket, so its files are kept here and sent whole.
        self._staging = tempfile.TemporaryDirectory() if is_remote(folder) else None
        board = Path(self._staging.name if self._staging else folder / TENSORBOARD)
        board.mkdir(exist_ok=True)
        self._board, self._event = EventsWriter(str(board / "events"), f".{step}"), event_pb2.Event
        restart = {"status": event_pb2.SessionLog.START}  # TensorBoard drops what came after it.
        self._tell(step + 1, session_log=restart)

    def write(self, step: int, metrics: Mapping[str, float]) -> None:
        """Appends one step's metrics."""
        values = [{"tag": k.replace(".", "/"), "simple_value": v} for k, v in metrics.items()]
        self._tell(step, summary={"value": values})
        self._lines.append(json.dumps({"step": step, **metrics}) + "\n")
        if self._staging:
            self._upload(Path(self._staging.name))
        else:
            with (self._folder / METRICS).open("a") as file:
                file.write(self._lines[-1])

    def close(self) -> None:
        """Finishes the TensorBoard file."""
        self._board.close()
        if self._staging:
            with self._staging as staging:
                self._upload(Path(staging))

    def _tell(self, step: int, **what: Any) -> None:
        self._board.write_event(self._event(wall_time=time.time(), step=step, **what))
        self._board.flush()

    def _upload(self, staging: Path) -> None:
        write_text(self._folder / METRICS, "".join(self._lines))
        (self._folder / TENSORBOARD).mkdir(exist_ok=True)
        for path in staging.iterdir():
            (self._folder / TENSORBOARD / path.name).write_bytes(path.read_bytes())


def read_history(folder: epath.Path) -> list[dict[str, Any]]:
    """Returns each logged step's metrics. A last line that was cut short is not one."""
    path, rows = folder / METRICS, []
    lines = path.read_bytes().split(b"\n")[:-1] if path.exists() else []
    for number, line in enumerate(lines, start=1):
        try:
            rows.append(json.loads(line))
        except ValueError:
            raise UsageError(f"{path}, line {number}: not valid JSON. Delete that line.") from None
    return rows


def best_first(history: Sequence[dict[str, Any]], objective: Objective) -> list[dict[str, Any]]:
    """Returns the logged steps that have the metric, from its best value to its worst."""
    key = f"validation.{objective.metric}"
    rows = [row for row in history if math.isfinite(row.get(key, math.nan))]
    return sorted(rows, key=lambda row: (row[key] * (-1) ** objective.maximize, -row["step"]))
