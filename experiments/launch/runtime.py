"""Sets JAX up for this process. It must come before the first array."""

import contextlib
import dataclasses
import logging
import os
import platform
import sys
from collections.abc import Mapping
from typing import Any

import jax

from experiments.errors import UsageError
from experiments.launch import hosts
from experiments.launch.cores import count_cores
from experiments.storage.folders import cache_folder

_EXTRAS = {"gpu": "cuda", "tpu": "tpu"}
_DETERMINISTIC = "--xla_gpu_deterministic_ops=true"


@dataclasses.dataclass(frozen=True)
class Runtime:
    """Settings of the machine rather than of the experiment, so a run may resume under others.

    Attributes:
        platform: `cpu`, `gpu` or `tpu`. `None` takes the best that JAX finds.
        precision: Of matrix products: `default`, `high` or `highest`. `None` leaves JAX's own.
        deterministic: Whether a GPU may use only operations that repeat bit for bit.
        compile_cache: Whether compiled programs are kept for later processes.
        parallel: How many trials may train at once. That many CPU cores become devices, or all.
        distributed: Whether this is one of several processes, which JAX finds by itself.
        coordinator: `HOST:PORT` of process 0, to name the processes by hand instead.
        processes: How many there are, with `coordinator`.
        process_id: Which this is, with `coordinator`.
    """

    platform: str | None = None
    precision: str | None = None
    deterministic: bool | None = None
    compile_cache: bool = True
    parallel: int | None = 1
    distributed: bool = False
    coordinator: str | None = None
    processes: int | None = None
    process_id: int | None = None

    def for_reading(self) -> "Runtime":
        """Returns settings that leave the accelerator to a job that is training on it.

        That is the CPU, unless `platform` asks for more. Then memory is taken only as needed.
        """
        share_gpu_memory()
        return dataclasses.replace(self, platform=self.platform or "cpu")

    def resuming(self, launch: Mapping[str, Any]) -> "Runtime":
        """Returns these settings, with the arithmetic of an earlier launch where they name none."""
        chosen = self.precision or jax.config.values["jax_default_matmul_precision"]
        before = _DETERMINISTIC in (launch.get("xla_flags") or "")
        return dataclasses.replace(
            self,
            precision=chosen or launch.get("precision"),
            deterministic=before if self.deterministic is None else self.deterministic,
        )

    def start(self) -> None:
        """Applies the settings. Raises `UsageError` if the platform is absent."""
        if self.deterministic and _DETERMINISTIC not in (flags := os.environ.get("XLA_FLAGS", "")):
            os.environ["XLA_FLAGS"] = f"{flags} {_DETERMINISTIC}".strip()
        if self.precision:
            jax.config.update("jax_default_matmul_precision", self.precision)
        if self.platform == "cpu":
            jax.config.update("jax_platforms", "cpu")
        self._set_up_cache()
        self._split_cpu()
        self._join_processes()
        if jax.distributed.is_initialized():
            _reserve_stdout()
        if self.platform:
            self._require_platform(self.platform)
        hosts.require_joined()

    def _set_up_cache(self) -> None:
        chosen = jax.config.values["jax_compilation_cache_dir"]
        # Only process 0 writes a cache, and hosts that disagree about a hit can wait for ever.
        if not self.compile_cache or ((self.distributed or self.coordinator) and not chosen):
            jax.config.update("jax_enable_compilation_cache", False)
        elif not chosen:
            # Hosts that share a home folder may differ in the CPU features that programs assume.
            folder = cache_folder() / "compiled" / platform.node()
            try:
                folder.mkdir(parents=True, exist_ok=True)
            except OSError:
                return
            jax.config.update("jax_compilation_cache_dir", str(folder))
            jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)

    def _split_cpu(self) -> None:
        """Trials on a core each are twice as fast as small operations spread over the cores."""
        is_chosen = jax.config.values["jax_num_cpu_devices"] > 0
        is_chosen |= "device_count" in os.environ.get("XLA_FLAGS", "")
        if self.parallel != 1 and not (is_chosen or self.distributed or self.coordinator):
            with contextlib.suppress(RuntimeError):  # A backend has started already.
                jax.config.update(
                    "jax_num_cpu_devices",
                    min(max(self.parallel or count_cores(), 1), count_cores()),
                )

    def _join_processes(self) -> None:
        named = (self.coordinator, self.processes, self.process_id)
        if any(each is not None for each in named):
            if not (self.coordinator and self.process_id in range(self.processes or 0)):
                raise UsageError(
                    "Give all of --coordinator=HOST:PORT, --processes=N and --process-id, "
                    "which is from 0 to N - 1."
                )
            # A host's own name may resolve to an address that the others cannot reach.
            is_local = self.coordinator.startswith(("127.", "localhost:", "[::1]"))
            jax.distributed.initialize(
                *named,
                cluster_detection_method="deactivate",
                coordinator_bind_address=self.coordinator if is_local else None,
            )
        elif self.distributed:
            try:
                jax.distributed.initialize()
            except (ValueError, RuntimeError) as error:
                raise UsageError(
                    f"JAX could not find the other processes ({error}). "
                    "Name them with --coordinator, --processes and --process-id."
                ) from None

    @staticmethod
    def _require_platform(wanted: str) -> None:
        try:
            found = f"only {jax.default_backend()}"
        except (RuntimeError, AssertionError) as error:
            found = f"none ({error})"
        # From Python, another backend may have started before the CPU was asked for.
        if found != f"only {wanted}" and not (wanted == "cpu" and found.startswith("only")):
            install = (
                f"Install groundlab[{_EXTRAS[wanted]}] and check" if wanted in _EXTRAS else "Check"
            )
            raise UsageError(
                f"--platform={wanted} was asked for, and JAX finds {found}. "
                f"{install} the driver and JAX_PLATFORMS."
            )


def share_gpu_memory() -> None:
    """Keeps JAX from taking three quarters of a GPU's memory at its first array."""
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


def _reserve_stdout() -> None:
    """Keeps standard output for results. The libraries of collectives print there from C++."""
    sys.stdout = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)


def log_to_stderr(level: int) -> None:
    """Sends the project's own messages, bare, to standard error."""
    # Orbax logs a traceback from each of its threads and tasks for an error that it then raises.
    for name in ("absl", "asyncio"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    for logger in map(logging.getLogger, ("experiments", "alignment", "spatial")):
        logger.handlers = [logging.StreamHandler(sys.stderr)]
        logger.propagate = False
        logger.setLevel(level)
