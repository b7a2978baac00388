"""The `groundlab` command and its exit statuses. `arguments` parses, and `commands/` works."""

import argparse
import contextlib
import dataclasses
import errno
import gc
import importlib
import io
import logging
import sys
from collections.abc import Sequence

from experiments.cli.arguments import parse
from experiments.errors import RunError, Stopped, UsageError, mistakes


def launch() -> int:
    """Is `main`, in a process that does nothing else."""
    gc.set_threshold(100_000)  # Tracing makes many objects, and little garbage.
    gc.disable()  # Importing makes none, so this lasts until the command starts.
    sys.unraisablehook = _report_unraisable
    try:
        return main()
    finally:
        gc.freeze()  # Or leaving takes half a second.


def main(argv: Sequence[str] | None = None) -> int:
    """Runs one command. Returns 0, or 2 after a user's mistake, or 1 after a failed run."""
    try:
        args = parse(sys.argv[1:] if argv is None else argv)
    except UsageError as error:  # JAX is not imported yet, so a mistyped flag is answered at once.
        return _fail(error, 2)

    try:
        _run(args)
    except mistakes() as error:
        return _fail(error, 2)
    except RunError as error:
        return _fail(error, 1)
    except BrokenPipeError:  # The reader, such as `head`, has seen enough.
        return 1
    except OSError as error:
        return _fail(_explain(error), 2)
    except MemoryError:
        return _fail("Out of memory. Use less data, a smaller batch or a lower --parallel.", 1)
    except Stopped as stop:
        return _fail("Stopped after saving. The same command resumes.", 128 + stop.signal)
    except KeyboardInterrupt:
        return _fail("Interrupted. The same command resumes a run from its last checkpoint.", 130)
    return 0


def _run(args: argparse.Namespace) -> None:
    from experiments.launch import hosts, runtime  # noqa: PLC0415

    names = {field.name for field in dataclasses.fields(runtime.Runtime)}
    args.runtime = runtime.Runtime(**{k: v for k, v in vars(args).items() if k in names})
    if vars(args).keys() & {"folder", "folders"} or vars(args).get("run"):
        args.runtime = args.runtime.for_reading()
    if vars(args).get("workdir"):
        from experiments.runs.folder import last_launch  # noqa: PLC0415

        args.runtime = args.runtime.resuming(last_launch(args.workdir))
    # A process that only plans or submits must leave the devices, and their memory, alone.
    if vars(args).get("starts") and not (vars(args).get("slurm") or vars(args).get("dry_run")):
        args.runtime.start()
    runtime.log_to_stderr(logging.INFO if hosts.is_leader() else logging.ERROR)
    command = importlib.import_module(f"experiments.cli.commands.{args.module}")
    if not gc.isenabled():
        gc.freeze()
        gc.enable()
    with contextlib.redirect_stdout(sys.stdout if hosts.is_leader() else io.StringIO()):
        command.run(args)


def _report_unraisable(unraisable: "sys.UnraisableHookArgs") -> None:
    """After a failed read or write, TensorStore's other requests call back into a closed loop."""
    if str(unraisable.exc_value) != "Event loop is closed":
        sys.__unraisablehook__(unraisable)


def _explain(error: OSError) -> str:
    cause = f"{error.filename}: {error.strerror}" if error.filename else error.strerror or error
    if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return f"{cause}. What was saved before is whole. Make room, and run the command again."
    if error.errno in (errno.EIO, errno.ESTALE, errno.ETIMEDOUT, errno.EAGAIN):
        return f"{cause}. Nothing was discarded. Run the command again once the disk answers."
    return f"{cause}. Check the path and its permissions, or choose another."


def _fail(message: object, status: int) -> int:
    print(f"groundlab: {message}", file=sys.stderr)
    return status
