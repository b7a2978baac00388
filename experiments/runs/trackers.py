"""A run's record in Weights & Biases or in MLflow. Any call here may fail, or never return."""

import contextlib
import os
import re
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, NamedTuple, Protocol

from ml_collections import ConfigDict

from experiments.errors import UsageError
from experiments.imports import import_extra
from experiments.registry import flatten

Outcome = Literal["finished", "failed", "paused"]

_WANDB_SETTINGS = {
    "silent": True,
    "finish_timeout": 20.0,  # Seconds. It also bounds the wait when Python exits.
    "finish_timeout_raises": True,
    # The terminal and the machine are shared by all trials of a process, and tell nothing of one.
    "console": "off",
    "x_disable_stats": True,
    "x_disable_machine_info": True,
    # Nor is anything else about the machine sent: its name, its packages, the code or the command.
    "host": "unknown",
    "x_disable_meta": True,
    "x_save_requirements": False,
    "disable_git": True,
    "save_code": False,
}
# A variable that the user has set wins, over these and over the settings above.
_ENVIRONMENT = {
    "wandb": {"WANDB_ERROR_REPORTING": "false"},
    "mlflow": {
        "MLFLOW_DISABLE_TELEMETRY": "true",
        "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    },
}
_CHECK_SECONDS = 10.0
_UNANSWERED: set[str] = set()  # Trackers that have kept a check waiting, and are not asked again.
_MLFLOW_STATUS = {"finished": "FINISHED", "failed": "FAILED", "paused": "KILLED"}


class Identity(NamedTuple):
    """What a run is called in a tracker."""

    id: str  # The same at every launch.
    name: str
    sweep: str | None


class Record(Protocol):
    """An open record, which is a new one only if the tracker knows no run of that id.

    Attributes:
        step: The last step that it held when it was opened, or 0.
    """

    step: int

    def log(self, rows: Sequence[Mapping[str, Any]]) -> None:
        """Adds rows of `Run.history`."""

    def show(self, name: str, image: Any) -> None:
        """Adds a plot, as a Pillow image."""

    def close(self, outcome: Outcome) -> None:
        """Ends this launch."""


class WandbRecord:
    """Implements `Record`. Offline, each launch writes a file of its own with the whole history."""

    def __init__(self, identity: Identity, config: ConfigDict) -> None:
        self._wandb = wandb = _library("wandb")
        _check_wandb(config.log.project)
        own = {k: v for k, v in _WANDB_SETTINGS.items() if f"WANDB_{k.upper()}" not in os.environ}
        self._run = wandb.init(
            project=config.log.project,
            id=identity.id,
            name=identity.name,
            group=identity.sweep,
            config=config.to_dict(),
            allow_val_change=True,
            resume="allow",
            reinit="create_new",  # Stacked trials are open at once.
            settings=wandb.Settings(**own),
        )
        self._run.define_metric("*", step_metric="step")  # Its own counts plots as steps too.
        self.step = self._run.summary.get("step", 0)

    def log(self, rows: Sequence[Mapping[str, Any]]) -> None:
        for row in rows:
            self._run.log({"step": row["step"], **_metrics(row)})

    def show(self, name: str, image: Any) -> None:
        self._run.log({f"plots/{name}": self._wandb.Image(image)})

    def close(self, outcome: Outcome) -> None:
        self._run.summary["outcome"] = outcome
        self._run.finish(exit_code=int(outcome == "failed"))


class MlflowRecord:
    """Implements `Record`. MLflow chooses a run's id itself, so ours is a tag."""

    def __init__(self, identity: Identity, config: ConfigDict) -> None:
        self._mlflow = mlflow = _library("mlflow")
        self._client = client = mlflow.MlflowClient()
        project = client.get_experiment_by_name(config.log.project)
        place = project.experiment_id if project else client.create_experiment(config.log.project)
        tags = {"groundlab.id": identity.id}
        tags |= {"groundlab.sweep": identity.sweep} if identity.sweep else {}
        found = client.search_runs([place], f"tags.`groundlab.id` = '{identity.id}'")
        run = found[0] if found else client.create_run(place, tags=tags, run_name=identity.name)
        self._id, self.step = run.info.run_id, int(run.data.tags.get("groundlab.step", 0))
        client.update_run(self._id, status="RUNNING")

        fields = {_mlflow_key(name): str(value) for name, value in flatten(config).items()}
        known = run.data.params  # They cannot be changed, so a later value becomes a tag.
        changed = {k: v for k, v in fields.items() if known.get(k, v) != v or k in run.data.tags}
        client.log_batch(
            self._id,
            params=[mlflow.entities.Param(k, v) for k, v in fields.items() if k not in known],
            tags=[mlflow.entities.RunTag(k, v) for k, v in changed.items()],
        )

    def log(self, rows: Sequence[Mapping[str, Any]]) -> None:
        now = int(1000 * time.time())
        metrics = [
            self._mlflow.entities.Metric(_mlflow_key(name), value, now, row["step"])
            for row in rows
            for name, value in _metrics(row).items()
        ]
        self._client.log_batch(self._id, metrics)
        self._client.set_tag(self._id, "groundlab.step", rows[-1]["step"])

    def show(self, name: str, image: Any) -> None:
        self._client.log_image(self._id, image, f"plots/{name}.png")

    def close(self, outcome: Outcome) -> None:
        self._client.set_terminated(self._id, _MLFLOW_STATUS[outcome])


RECORDS: dict[str, Callable[[Identity, ConfigDict], Record]] = {
    "wandb": WandbRecord,
    "mlflow": MlflowRecord,
}


def require_tracker(config: ConfigDict) -> None:
    """Raises `UsageError` if the tracker in `log.to` could never take the run.

    One that is down, or slow to answer, may yet come back. That is no reason not to train.
    """
    if (tracker := config.log.to) not in RECORDS:
        return
    _library(tracker)
    if not config.log.project.strip():
        raise UsageError("log.project is empty. Give the project a name.")
    refusals: list[UsageError] = []

    def check() -> None:
        with contextlib.suppress(Exception):  # Sending will meet the same fault, and report it.
            try:
                _CHECKS[tracker](config.log.project)
            except UsageError as error:
                refusals.append(error)

    if tracker not in _UNANSWERED:
        (thread := threading.Thread(target=check, daemon=True)).start()
        thread.join(_CHECK_SECONDS)
        if thread.is_alive():
            _UNANSWERED.add(tracker)
    if refusals:
        raise refusals[0]


def _check_wandb(project: str) -> None:
    wandb = _library("wandb")
    try:
        wandb.Settings(project=project)
    except wandb.errors.UsageError as error:
        raise UsageError(f"W&B refuses that log.project. {error}. Choose another.") from None
    is_online = wandb.setup().settings.mode == "online"
    # `init` would ask for a key, and a thread that waits for input makes Python abort at exit.
    if is_online and not (wandb.run or wandb.login(prompt=False, verify=False)):
        raise UsageError("W&B has no API key. Run `wandb login`, or set WANDB_MODE=offline.")


def _check_mlflow(project: str) -> None:
    found = _library("mlflow").MlflowClient().get_experiment_by_name(project)
    if found and found.lifecycle_stage == "deleted":
        raise UsageError(
            f"The MLflow experiment {project!r} has been deleted, and takes no runs. "
            "Restore it, or choose another log.project."
        )


_CHECKS = {"wandb": _check_wandb, "mlflow": _check_mlflow}


def _library(tracker: str) -> Any:
    for name, value in _ENVIRONMENT[tracker].items():
        os.environ.setdefault(name, value)
    return import_extra(tracker, extra=tracker)


def _metrics(row: Mapping[str, Any]) -> dict[str, float]:
    """Both trackers group their charts by what comes before a slash."""
    return {name.replace(".", "/", 1): value for name, value in row.items() if name != "step"}


def _mlflow_key(name: str) -> str:
    return re.sub(r"[^\w./ -]", "_", name)
