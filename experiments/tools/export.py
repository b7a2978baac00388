"""Writes what a run has learned as a folder that is read without groundlab."""

import contextlib
import hashlib
import json
import logging
import os
from collections.abc import Collection, Mapping
from pathlib import Path

import jax
from etils import epath
from ml_collections import ConfigDict

from experiments.errors import UsageError
from experiments.imports import import_extra
from experiments.registry import flatten
from experiments.runs.folder import Run, is_run, own_paths
from experiments.storage.files import Location, is_remote, write_bytes, write_json
from experiments.systems.weights import named_arrays

FORMAT_VERSION = 1

_LOG = logging.getLogger(__name__)
_MANIFEST = "export.json"
_README = """\
# Weights from groundlab

This folder has no predictor. To predict, use groundlab on the run that it came from.

`weights.safetensors` holds each array under its path in the tree of weights, joined by `/`. Read it
with `safetensors.numpy.load_file`. `config.json` is the run's config, `export.json` has the step
and its validation metrics, and the other files are what the weights need beside them.
"""


def export(workdir: Location, output: Location, step: int | str | None = None) -> Path:
    """Writes a run's weights as safetensors, its assets, and a predictor if its system has one.

    Args:
        workdir: The run.
        output: The folder, which is returned. It may hold an earlier export, which is replaced,
            and other files, which are left alone.
        step: A saved step, `"best"`, or else the latest.
    """
    safetensors, run = import_extra("safetensors.numpy", "export"), Run(workdir)
    folder = _check_folder(output, run)
    earlier, trained = _earlier_export(folder), run.load(step)
    predictor = run.system.export(trained)
    fields, config = flatten(trained.config), ConfigDict(trained.config.to_dict())
    names = {field: Path(fields[field]).name for field in ("init.run", *run.system.paths)}
    config.update_from_flattened_dict(names)  # An export is for others, and folders are private.
    documents = {**trained.assets, "config": config.to_dict()}
    files = (predictor or {"README.md": _README.encode()}) | {
        "weights.safetensors": safetensors.save(named_arrays(trained.weights)),
        **{f"{name}.json": json.dumps(each, indent=2).encode() for name, each in documents.items()},
    }
    _require_room(folder, files, earlier)
    manifest = {
        "export_version": FORMAT_VERSION,
        "system": trained.config.system,
        "step": trained.step,
        "validation": run.validation(trained.step),
        "has_predictor": bool(predictor),
        "jax": jax.__version__,
        "files": {name: _digest(contents) for name, contents in sorted(files.items())},
    }
    # Until every file is there, the manifest only says which are an export's, new or old.
    unfinished = {"export_version": FORMAT_VERSION, "files": earlier, "pending": manifest["files"]}
    write_json(folder / _MANIFEST, unfinished)
    for name in earlier.keys() - files.keys():
        (folder / name).unlink()
        with contextlib.suppress(OSError):  # It removes only folders that are empty.
            os.removedirs((folder / name).parent)
    for name, contents in files.items():
        write_bytes(folder / name, contents)
    write_json(folder / _MANIFEST, manifest)
    if not predictor:
        _LOG.warning("This run has no standalone predictor. Only weights and assets were written.")
    return folder


def _check_folder(output: Location, run: Run) -> Path:
    if is_remote(output):
        raise UsageError(f"{output} is in a bucket. Export to a local folder, and copy that there.")
    folder = Path(output).expanduser()
    nearest = next(path for path in (folder, *folder.resolve().parents) if path.exists())
    if not nearest.is_dir():
        raise UsageError(f"{nearest} is a file. Give a folder as the output.")
    reserved = (Path(path).resolve() for path in own_paths(run.folder, run.assets))
    if is_run(epath.Path(folder)) or any(map(folder.resolve().is_relative_to, reserved)):
        raise UsageError(f"{folder} belongs to a run. Give another folder as the output.")
    return folder


def _earlier_export(folder: Path) -> dict[str, str]:
    """Returns the digest of each file that an export wrote in `folder`, and nobody has changed."""
    if not os.path.lexists(path := folder / _MANIFEST):
        return {}
    try:
        manifest = json.loads(path.read_bytes())
        _, finished = manifest["export_version"], dict(manifest["files"])
        listed = [*finished.items(), *dict(manifest.get("pending", {})).items()]
    except (OSError, ValueError, LookupError, TypeError):
        raise _in_the_way(path) from None
    return {
        name: digest
        for name, digest in listed
        if (file := folder / name).resolve().is_relative_to(folder.resolve())
        and file.is_file()
        and _digest(file.read_bytes()) == digest
    }


def _require_room(folder: Path, files: Mapping[str, bytes], earlier: Collection[str]) -> None:
    """Raises `UsageError` if writing `files` would lose any but the `earlier` ones."""
    for name in sorted(files.keys() - earlier):
        path = folder / name
        if os.path.lexists(path) and not (path.is_file() and path.read_bytes() == files[name]):
            raise _in_the_way(path)
        if blocking := [each for each in path.parents if each.is_file()]:
            raise _in_the_way(blocking[0])


def _in_the_way(path: Path) -> UsageError:
    return UsageError(
        f"{path} would be overwritten, and it is not as an export left it. "
        "Move it, or give another folder as the output."
    )


def _digest(contents: bytes) -> str:
    return hashlib.sha256(contents).hexdigest()
