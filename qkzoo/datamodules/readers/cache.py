"""Keeps large decoded arrays on disk, memory-mapped."""

import hashlib
import os
import re
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import platformdirs
from filelock import FileLock
from numpy.typing import DTypeLike

from qkzoo.datamodules.samples import Array
from qkzoo.files import SCRATCH, atomic

CACHE = "cache"  # the subfolder of the data folder
KEPT_DAYS = 30  # since an array's last use
_DAY = 24 * 60 * 60
_ARRAY = re.compile(r"([0-9a-f]{16})-[0-9a-f]{16}\.npy")


def cache_path(folder: Path, sources: Iterable[Path], settings: object) -> Path:
    """Name a cache file: first by its sources' folder and the settings, then by their state.

    It lies in the data folder, or in the user's cache folder if that is read-only and lacks it.
    """
    paths = [os.path.abspath(source) for source in sources]  # noqa: PTH100  pathlib is slow
    stamps = [(path, (stat := os.stat(path)).st_size, stat.st_mtime_ns) for path in paths]  # noqa: PTH116
    name = f"{_digest((os.path.commonpath(paths), settings))}-{_digest(stamps)}.npy"
    path = folder / CACHE / name
    nearest = next(place for place in (path, *path.absolute().parents) if place.exists())
    if nearest == path or os.access(nearest, os.W_OK):
        return path
    return platformdirs.user_cache_path("qkzoo") / CACHE / name


def cached_array(
    path: Path, shape: Sequence[int], dtype: DTypeLike, chunks: Iterable[bytes]
) -> Array:
    """Map the array at ``path``. If it is missing or cut short, write it first from its bytes."""
    if (array := _mapped(path)) is not None:
        return array
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_name(f"{path.name.split('-')[0]}.lock")):  # Others may be writing it.
        if (array := _mapped(path)) is not None:
            return array
        _remove_stale(path)
        with atomic(path) as scratch, scratch.open("wb") as file:
            descr = np.lib.format.dtype_to_descr(np.dtype(dtype))
            header = {"descr": descr, "fortran_order": False, "shape": tuple(shape)}
            np.lib.format.write_array_header_1_0(file, header)
            file.writelines(chunks)
        return np.lib.format.open_memmap(path, "r")


def _digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:16]


def _mapped(path: Path) -> Array | None:
    try:
        array = np.lib.format.open_memmap(path, "r")
    except (FileNotFoundError, ValueError):
        return None
    with suppress(OSError):
        os.utime(path)  # the time of its last use
    return array


def _remove_stale(new: Path) -> None:
    """Delete what ``new`` supersedes, what has long been unused, and what killed runs left."""
    for path in new.parent.iterdir():
        with suppress(OSError):  # Another run may have deleted it, or hold it open.
            days = (time.time() - path.stat().st_mtime) / _DAY
            if named := _ARRAY.fullmatch(path.name):
                if new.name.startswith(named[1]) or days > KEPT_DAYS:
                    path.unlink()
            elif path.match(SCRATCH) and days > 1 / 24:
                path.unlink()
