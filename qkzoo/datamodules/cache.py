"""Keeps large decoded arrays on disk, memory-mapped."""

import hashlib
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from filelock import FileLock

from qkzoo.datamodules.samples import Array
from qkzoo.files import atomic


def cache_path(folder: Path, sources: Iterable[Path], settings: object) -> Path:
    """Name a cache file after its sources' paths, sizes and times, and the settings."""
    stamps = [(str(s.absolute()), (stat := s.stat()).st_size, stat.st_mtime_ns) for s in sources]
    key = hashlib.sha256(ascii((stamps, settings)).encode()).hexdigest()[:24]
    return folder / "cache" / f"{key}.npy"


def cached_array(path: Path, shape: Sequence[int], dtype: str, chunks: Iterable[bytes]) -> Array:
    """Map the array at ``path``. If it is missing, write it first from its bytes, in C order."""
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_suffix(".lock")):  # Another run may be writing it.
            if not path.exists():
                with atomic(path) as scratch, scratch.open("wb") as file:
                    header = {"descr": dtype, "fortran_order": False, "shape": tuple(shape)}
                    np.lib.format.write_array_header_1_0(file, header)
                    file.writelines(chunks)
    array: Array = np.load(path, mmap_mode="r")
    return array
