"""A user's own pictures, in a folder for each class."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from qkzoo.datamodules.base import KFoldDataModule
from qkzoo.datamodules.readers.cache import CACHE, cache_path, cached_array
from qkzoo.datamodules.readers.deep_pixels import NOMINAL_RANGES, PixelRanges
from qkzoo.datamodules.readers.images import (
    as_text,
    find_images,
    measure_ranges,
    pixel_type,
    read_image,
    read_images,
    visible,
)
from qkzoo.datamodules.samples import Samples, consecutive_splits
from qkzoo.errors import InputError

Labelled = dict[Path, str]  # each image's class
SPLITS = {
    "train": ("train", "training"),
    "val": ("val", "valid", "validation"),
    "test": ("test", "testing"),
}
LARGEST_SIDE = 1024


@dataclass(kw_only=True, eq=False)
class ImageFolder(KFoldDataModule):
    """Image files under CLASS/, or under train/CLASS/, val/CLASS/ and test/CLASS/."""

    path: str
    """The folder."""
    size: int | tuple[int, int] = 64
    """The side, or the [height, width], that every image is stretched to."""
    greyscale: bool = False
    """Whether to give the model one channel instead of three."""

    def load(self) -> Samples:
        shape = image_shape(self.size, self.greyscale)
        return decode(scan(Path(self.path), self.folder), shape, self.folder, self.pixel_ranges)


def image_shape(size: int | Sequence[int], greyscale: bool = False) -> tuple[int, int, int]:
    height, width = (size, size) if isinstance(size, int) else size
    if not 1 <= min(height, width) <= max(height, width) <= LARGEST_SIDE:
        raise InputError(f"data.size must be 1 to {LARGEST_SIDE} pixels a side, not {size}")
    return 1 if greyscale else 3, height, width


def scan(folder: Path, root: Path) -> dict[str, Labelled]:
    """List each split's images; the split is "" if there are none. ``root`` is the data folder."""
    if not folder.is_dir():
        raise NotADirectoryError(f"data.path {folder} is not a folder; give one of class folders")
    children = [child for child in _subfolders(folder) if not _same(child, root / CACHE)]
    splits = _find_splits(children)
    if not splits:
        return {"": _scan_classes(folder, children, least=2)}
    if "train" not in splits and "val" in splits:
        raise InputError(f"{folder} has {splits['val'].name}/ but no train/; add or rename one")
    parts = {
        split: _scan_classes(path, _subfolders(path), least=2 if split == "train" else 1)
        for split, path in splits.items()
    }
    known = set(next(iter(parts.values())).values())
    for split, part in parts.items():
        if unknown := sorted(set(part.values()) - known):
            raise InputError(
                f"the class {unknown[0]!r} is in {splits[split]} but not in {splits['train']}; "
                "name the class folders alike"
            )
    return parts


def decode(
    parts: Mapping[str, Labelled], shape: Sequence[int], root: Path, ranges: PixelRanges | None
) -> Samples:
    """Decode the splits' images into the cache under ``root``, unless they are there already.

    Without a trained model's ``ranges``, they are measured: on train/ alone, if there is one.
    """
    if ranges is None:
        ranges = _cached_ranges(list(next(iter(parts.values()))), root)
    files = [file for part in parts.values() for file in part]
    classes = [name for part in parts.values() for name in part.values()]
    names = sorted(set(classes), key=lambda name: (int(name) if name.isdecimal() else -1, name))
    positions = {name: position for position, name in enumerate(names)}
    read = partial(read_image, shape=shape, ranges=ranges)
    images = (image.tobytes() for image in read_images(files, read))
    path = cache_path(root, files, ("images", tuple(shape), *sorted(ranges.items())))
    return Samples(
        cached_array(path, (len(files), *shape), pixel_type(ranges), images),
        np.array([positions[name] for name in classes]),
        names,
        consecutive_splits({split: len(part) for split, part in parts.items() if split}),
        files=list(map(as_text, files)),
        pixel_ranges=dict(ranges),
    )


def _cached_ranges(files: Sequence[Path], root: Path) -> PixelRanges:
    def rows() -> Iterator[bytes]:
        ranges = measure_ranges(files)
        yield np.array([ranges.get(kind, (0, 0)) for kind in NOMINAL_RANGES], float).tobytes()

    path = cache_path(root, files, "pixel ranges")
    table = cached_array(path, (len(NOMINAL_RANGES), 2), float, rows())
    return {
        kind: row.tolist() for kind, row in zip(NOMINAL_RANGES, table, strict=True) if row.any()
    }


def _subfolders(folder: Path) -> list[Path]:
    return [folder / entry.name for entry in visible(folder) if entry.is_dir()]


def _same(folder: Path, other: Path) -> bool:
    return other.exists() and folder.samefile(other)


def _find_splits(children: Sequence[Path]) -> dict[str, Path]:
    """Return the folders of the splits. Without subfolders, a "test" is just a class's name."""
    named = {
        split: child
        for split, spellings in SPLITS.items()
        for child in children
        if child.name.lower() in spellings
    }
    others = [child for child in children if child not in named.values()]
    if others and not any(map(_subfolders, named.values())):
        return {}
    if strays := [child for child in others if find_images(child)]:
        raise InputError(
            f"{strays[0]} holds images but is not one of the splits beside it; "
            "move it away, or into train/, val/ or test/"
        )
    return named


def _scan_classes(folder: Path, classes: Sequence[Path], least: int) -> Labelled:
    if len(classes) < least:
        found = f"only the class folder {classes[0].name}" if classes else "no class folders"
        raise InputError(f"{folder} has {found}; put each class's images in a folder of its own")
    labelled: Labelled = {}
    for child in classes:
        if not (files := find_images(child)):
            raise InputError(f"the class folder {child} holds no images; fill it or remove it")
        labelled |= dict.fromkeys(files, as_text(child.name))
    return labelled
