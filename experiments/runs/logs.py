"""Writes a run's metrics to `metrics.jsonl` and to TensorBoard."""

import json
from collections.abc import Mapping
from pathlib import Path

from tensorboardX import SummaryWriter

from experiments.files import write_text


class MetricLog:
    """Continues a run's logs after `step`, dropping whatever an interrupted run logged later."""

    def __init__(self, folder: Path, step: int) -> None:
        self._path = folder / "metrics.jsonl"
        lines = (
            self._path.read_text(encoding="utf-8").splitlines(True) if self._path.exists() else []
        )
        whole = [line for line in lines if line.endswith("\n")]
        write_text(self._path, "".join(line for line in whole if json.loads(line)["step"] <= step))
        self._board = SummaryWriter(str(folder / "tensorboard"), purge_step=step + 1)

    def write(self, step: int, metrics: Mapping[str, float]) -> None:
        """Appends one step's metrics."""
        with self._path.open("a", encoding="utf-8") as file:
            file.write(json.dumps({"step": step, **metrics}) + "\n")
        for name, value in metrics.items():
            self._board.add_scalar(name.replace(".", "/"), value, step)
        self._board.flush()

    def close(self) -> None:
        """Finishes the TensorBoard file."""
        self._board.close()
