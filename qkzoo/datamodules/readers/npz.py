"""Reads samples from NumPy archives."""

import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Literal

import numpy as np
from numpy.lib.npyio import NpzFile

from qkzoo.datamodules.readers.cache import cache_path, cached_array
from qkzoo.datamodules.samples import Array, Samples, consecutive_splits, encode_labels
from qkzoo.errors import InputError

Channels = Literal["auto", "first", "last"]
IN_MEMORY_BYTES = 2**30  # Larger uint8 archives are unpacked once and memory-mapped.
_KEYS = [  # inputs and labels, in any letter case
    ("{split}_images", "{split}_labels"),
    ("x_{split}", "y_{split}"),
    ("x", "y"),
    ("images", "labels"),
]


@contextmanager
def open_numpy(path: Path) -> Iterator[Mapping[str, Array]]:
    """Open an .npz file, or an .npy file as the key ``X``; name the file in every error."""
    try:
        with path.open("rb") as file:
            if not zipfile.is_zipfile(file) and path.suffix.lower() != ".npy":
                raise zipfile.BadZipFile("it is no whole zip archive")
            file.seek(0)
            with _parsed_by_numpy():
                content = np.load(file)
            yield _Archive(file) if isinstance(content, NpzFile) else {"X": content}
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise InputError(
            f"{path} is corrupt or not an .npz file ({error}); save or download it again"
        ) from error
    except _PickledError as error:
        raise InputError(
            f"{path} holds Python objects, which are unsafe to load; "
            "save text with .astype(str) and numbers with .astype(float)"
        ) from error
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


class _PickledError(InputError):
    """An array can be read only by unpickling it."""


@contextmanager
def _parsed_by_numpy() -> Iterator[None]:
    """Put NumPy's refusal of an array's bytes down to the file."""
    try:
        yield
    except ValueError as error:
        raise (_PickledError if "pickle" in str(error) else InputError)(str(error)) from error


class _Archive(NpzFile):
    def __getitem__(self, key: str) -> Array:
        with _parsed_by_numpy():
            return super().__getitem__(key)


def read_npz(
    path: Path, folder: Path, channels: Channels = "auto", class_names: Sequence[str] | None = None
) -> Samples:
    """Read labelled samples. ``folder`` takes the unpacked copy of a large archive."""
    with open_numpy(path) as archive:
        parts = _find_parts(archive)
        values = [_label_column(archive[labels]) for _, labels in parts.values()]
        inputs = _join(archive, [key for key, _ in parts.values()], values, path, folder)
        if class_names is None and "class_names" in archive:
            class_names = archive["class_names"].astype(str).tolist()
        labels, names = encode_labels(np.concatenate(values))
        if class_names is not None and all(name.isdigit() for name in names):
            labels, names = np.array(names, dtype=np.int64)[labels], list(class_names)
        sizes = {split: len(part) for split, part in zip(parts, values, strict=True) if split}
        groups = archive["groups"].ravel() if "groups" in archive else None
        return Samples(
            as_inputs(inputs, channels), labels, names, consecutive_splits(sizes), groups
        )


def read_unlabelled(archive: Mapping[str, Array]) -> Array:
    """Return an archive's only array, or its inputs; of several splits, the test split's."""
    keys = {key.lower(): key for key in archive}
    known = [inputs.format(split="test") for inputs, _ in _KEYS]
    for key in keys if len(keys) == 1 else known:
        if key in keys:
            return archive[keys[key]]
    raise InputError(f"its arrays are {list(archive)}; save the inputs under the key X")


def as_inputs(values: Array, channels: Channels = "auto") -> Array:
    """Check an array of samples, and return it as (N, F) features or (N, C, H, W) images."""
    if values.dtype.kind not in "biuf" or not 1 <= values.ndim <= 4 or not values.size:
        raise InputError(
            "inputs must be numbers of shape (N, features), (N, H, W) or (N, H, W, C), "
            f"not {values.dtype} of shape {values.shape}"
        )
    if values.ndim <= 2:
        return _vectors(values.reshape(len(values), -1))
    if values.dtype != np.uint8:
        whole = values.dtype.kind in "iu"
        values = values if whole else _finite(values)
        low, high = values.min(), values.max()
        # The margin is for the rounding of a resize.
        if low < -1e-3 or high > (255 if whole else 1 + 1e-3):
            raise InputError(
                f"pixels must be integers from 0 to 255 or floats from 0 to 1, not {values.dtype} "
                f"from {low:g} to {high:g}; convert them to uint8 or scale them to [0, 1]"
            )
        values = values.astype(np.uint8) if whole else values
    if values.ndim == 3:
        return values[:, None]
    if channels == "auto":
        first, last = values.shape[1] <= 4, values.shape[3] <= 4
        if first == last:
            raise InputError(
                f"the colour axis of shape {values.shape} is unclear; "
                "say --data.channels first or last"
            )
        channels = "first" if first else "last"
    return values if channels == "first" else values.transpose(0, 3, 1, 2)


def _vectors(values: Array) -> Array:
    """Return floats that lose none of the values' digits. NaN is a gap."""
    values = values.astype(
        np.float32 if np.can_cast(values.dtype, np.float32) else float, copy=False
    )
    if (bad := np.isinf(values).any(1)).any():
        raise InputError(f"sample {bad.argmax()} has an infinite value; correct it or make it NaN")
    return values


def _finite(values: Array) -> Array:
    with np.errstate(over="ignore"):
        values = values.astype(np.float32, copy=False)
    bad = ~np.isfinite(values).reshape(len(values), -1).all(1)
    if bad.any():
        raise InputError(f"sample {bad.argmax()} has a NaN or infinite value; fill it or drop it")
    return values


def _find_parts(archive: Mapping[str, Array]) -> dict[str, tuple[str, str]]:
    """Return the keys of each split's inputs and labels; the split is "" if there are none."""
    keys = {key.lower(): key for key in archive}
    for pair in _KEYS:
        parts = {}
        for split in ("train", "val", "test") if "{" in pair[0] else ("",):
            inputs, labels = (keys.get(name.format(split=split)) for name in pair)
            if inputs and labels:
                parts[split] = inputs, labels
            elif split and (inputs or labels):
                raise InputError(f"{inputs or labels} needs both its inputs and its labels")
        if "train" in parts or list(parts) in ([""], ["test"]):
            return parts
    raise InputError(
        f"its arrays are {list(archive)}; use X and y, or train_images and train_labels"
    )


def _label_column(values: Array) -> Array:
    if values.ndim == 2 and values.shape[1] > 1:
        if not (np.isin(values, (0, 1)).all() and (values.sum(1) == 1).all()):
            raise InputError(f"labels of shape {values.shape} are multi-label; give one class each")
        return np.asarray(values.argmax(1))
    return values.ravel()


def _join(
    archive: Mapping[str, Array], keys: list[str], labels: list[Array], path: Path, folder: Path
) -> Array:
    """Concatenate the splits' inputs: in memory, or streamed into the cache if they are large."""
    if not isinstance(archive, NpzFile) or archive.zip is None:
        raise InputError("it holds no labels; use an .npz file with X and y")
    members = [archive.zip.open(f"{key}.npy") for key in keys]
    headers = [read_header(member) for member in members]
    first = headers[0][0]
    for key, (shape, _), column in zip(keys, headers, labels, strict=True):
        if shape != (wanted := (len(column), *first[1:])):
            raise InputError(f"{key} has shape {shape}, but the labels and splits need {wanted}")
    shape = (sum(map(len, labels)), *first[1:])
    if np.prod(shape) <= IN_MEMORY_BYTES or not all(plain for _, plain in headers):
        arrays = [archive[key] for key in keys]
        if len({array.dtype.kind in "iu" for array in arrays}) > 1 and len(shape) > 2:
            raise InputError(f"{keys} mix integer and float pixels; save them all alike")
        return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)
    chunks = (chunk for member in members for chunk in _chunks(member))
    return cached_array(cache_path(folder, [path], keys), shape, "|u1", chunks)


def read_header(member: IO[bytes]) -> tuple[tuple[int, ...], bool]:
    """Return an array's shape, and whether the bytes that follow are uint8 in C order."""
    with _parsed_by_numpy():
        np.lib.format.read_magic(member)
        shape, fortran_order, dtype = np.lib.format.read_array_header_1_0(member)
    return shape, dtype == np.uint8 and not fortran_order


def _chunks(member: IO[bytes]) -> Iterator[bytes]:
    while chunk := member.read(2**24):
        yield chunk
