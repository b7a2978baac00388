"""Writes a run's metrics to `metrics.jsonl` and to TensorBoard, and reads them back."""

import json
import logging
import math
import platform
import struct
import time
from collections.abc import Mapping, Sequence
from typing import Any

from etils import epath

from experiments.errors import UsageError
from experiments.storage.files import append_bytes, write_text
from experiments.systems.base import Objective

METRICS, TENSORBOARD = "metrics.jsonl", "tensorboard"
SUPERSEDED = "metrics-superseded.jsonl"

_LOG = logging.getLogger(__name__)


class MetricLog:
    """Continues a run's logs after `step`. What was logged later moves to `SUPERSEDED`."""

    def __init__(self, folder: epath.Path, step: int) -> None:
        history = read_history(folder)
        earlier = "".join(json.dumps(row) + "\n" for row in history if row["step"] <= step)
        if later := [json.dumps(row) + "\n" for row in history if row["step"] > step]:
            kept = folder / SUPERSEDED
            write_text(kept, (kept.read_text() if kept.exists() else "") + "".join(later))
            _LOG.info("Steps after %d have no checkpoint. Their metrics are now in %s.", step, kept)
        if (folder / METRICS).exists():
            write_text(folder / METRICS, earlier)
        (folder / TENSORBOARD).mkdir(exist_ok=True)
        name = f"events.out.tfevents.{int(time.time())}.{platform.node()}.{step}"
        self._metrics, self._events = folder / METRICS, folder / TENSORBOARD / name
        restart = {"status": "START"}  # TensorBoard drops what came after it.
        append_bytes(self._events, _event(0, file_version="brain.Event:2"))
        append_bytes(self._events, _event(step + 1, session_log=restart))

    def write(self, step: int, metrics: Mapping[str, float]) -> None:
        """Appends one step's metrics."""
        values = [{"tag": k.replace(".", "/"), "simple_value": v} for k, v in metrics.items()]
        append_bytes(self._events, _event(step, summary={"value": values}))
        append_bytes(self._metrics, f"{json.dumps({'step': step, **metrics})}\n".encode())


def _event(step: int, **what: Any) -> bytes:
    """Returns a TFRecord. TensorBoardX's own writers hold a file open, and wait for the disk."""
    # It imports PyTorch, if that is there.
    from tensorboardX.proto.event_pb2 import Event  # noqa: PLC0415
    from tensorboardX.record_writer import masked_crc32c  # noqa: PLC0415

    event = Event(wall_time=time.time(), step=step, **what).SerializeToString()
    parts = struct.pack("<Q", len(event)), event
    return b"".join(part + struct.pack("<I", masked_crc32c(part)) for part in parts)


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


def validation_of(row: Mapping[str, float]) -> dict[str, float]:
    """Returns the validation metrics among those of a logged step."""
    return {k.removeprefix("validation."): v for k, v in row.items() if k.startswith("validation.")}


def best_first(history: Sequence[dict[str, Any]], objective: Objective) -> list[dict[str, Any]]:
    """Returns the logged steps that have the metric, from its best value to its worst."""
    key = f"validation.{objective.metric}"
    rows = [row for row in history if math.isfinite(row.get(key, math.nan))]
    return sorted(rows, key=lambda row: (row[key] * (-1) ** objective.maximize, -row["step"]))
