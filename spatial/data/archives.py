"""Reads pickles of arrays from a folder, a zip or a tar, without running or unpacking anything."""

import io
import pickle
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np

from spatial.errors import InputError, require


def members(source: Path, suffix: str) -> Iterator[tuple[str, bytes]]:
    """Yields the path and the contents of each file in `source` whose name ends in `suffix`."""
    try:
        if source.is_dir():
            for path in sorted(source.rglob(f"*{suffix}")):
                yield path.relative_to(source).as_posix(), path.read_bytes()
        elif tarfile.is_tarfile(source):
            with tarfile.open(source) as tar:
                for member in tar:
                    _require_inside(member.name, source)
                    wanted = member.isfile() and member.name.endswith(suffix)
                    if wanted and (file := tar.extractfile(member)):
                        yield member.name, file.read()
        else:
            with zipfile.ZipFile(source) as archive:
                for name in archive.namelist():
                    _require_inside(name, source)
                    if name.endswith(suffix):
                        yield name, archive.read(name)
    except (OSError, EOFError, tarfile.TarError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(
            f"{source} cannot be read as a folder, a zip or a tar ({error}). Download it again."
        ) from None


def _require_inside(name: str, source: Path) -> None:
    path = PureWindowsPath(name)  # It knows both kinds of slash, and drives.
    require(
        not (path.anchor or ".." in path.parts),
        f"{source} holds {name!r}, which leads out of its folder. Download it again.",
    )


def load_arrays(contents: bytes, name: str) -> Any:
    """Unpickles plain values and NumPy arrays, as Python 2 wrote them, and refuses all else."""
    try:
        return _ArrayUnpickler(io.BytesIO(contents), encoding="latin1").load()
    except Exception as error:  # Unpickling damaged bytes can raise anything.
        raise InputError(
            f"{name} is not a pickle of arrays ({error}). Download it again."
        ) from None


class _ArrayUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        # NumPy has moved these two functions between releases; `__reduce__` always finds them.
        allowed = {
            ("numpy", "ndarray"): np.ndarray,
            ("numpy", "dtype"): np.dtype,
            ("numpy.core.multiarray", "_reconstruct"): np.zeros(0).__reduce__()[0],
            ("numpy.core.multiarray", "scalar"): np.int64(0).__reduce__()[0],
        }
        key = (module.replace("numpy._core.", "numpy.core."), name)
        if key not in allowed:
            raise pickle.UnpicklingError(f"it asks for {module}.{name}, which is refused")
        return allowed[key]
