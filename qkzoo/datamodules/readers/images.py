"""Decodes image files, the same way for training and for prediction."""

import os
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

import numpy as np
from PIL import Image, ImageOps
from tqdm import tqdm

from qkzoo.datamodules.readers.deep_pixels import (
    PixelRanges,
    covering_range,
    kind_of,
    read_deep,
    to_fractions,
    without_alpha,
)
from qkzoo.datamodules.readers.origin import raised_within
from qkzoo.datamodules.readers.progress import is_quiet
from qkzoo.datamodules.samples import Array
from qkzoo.errors import InputError

Read = TypeVar("Read")
SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".tif", ".tiff", ".bmp", ".gif", ".webp"),
    *(".avif", ".heic", ".heif", ".jp2", ".pbm", ".pgm", ".ppm"),
)
_LITTER = {"__MACOSX", "__pycache__", "@eaDir", "$RECYCLE.BIN", "System Volume Information"}
MODES = {1: "L", 3: "RGB", 4: "RGBA"}


def find_images(folder: Path) -> list[Path]:
    """List the images in and below a folder, in a fixed order, leaving out hidden ones.

    Links are followed. Given an image instead of a folder, list only that.
    """
    if not folder.is_dir():
        return [folder] * (folder.is_file() and folder.suffix.lower() in SUFFIXES)
    return list(_walk(folder, frozenset()))


def visible(folder: Path) -> list[os.DirEntry[str]]:
    """List a folder by name, without what file managers and archivers leave in it."""
    with os.scandir(folder) as entries:
        kept = [e for e in entries if not e.name.startswith(".") and e.name not in _LITTER]
    return sorted(kept, key=lambda entry: entry.name)


def as_text(path: Path | str) -> str:
    """Give an accented name one spelling, since macOS stores a letter and its accent apart."""
    return unicodedata.normalize("NFC", os.fsencode(path).decode(errors="backslashreplace"))


def _walk(folder: Path, above: frozenset[Path]) -> Iterator[Path]:
    if (real := folder.resolve()) in above:  # a link that leads in a circle
        return
    for entry in visible(folder):
        if entry.is_dir():
            yield from _walk(folder / entry.name, above | {real})
        elif entry.name.lower().endswith(SUFFIXES):
            yield folder / entry.name


def open_image(path: Path, mode: str, least: int | None = None) -> Image.Image:
    """Return an image upright, in 8 bits and that mode, with any transparency on white.

    Args:
        least: A JPEG may be decoded at a half, a quarter or an eighth of its size, which is
            much quicker, as long as both sides keep this many pixels.
    """
    with _opened(path) as file:
        if least is not None:
            file.draft(None, (least, least))
        ImageOps.exif_transpose(file, in_place=True)
        image = _eight_bits(file) if file.mode[0] in "IF" else file
        if image.has_transparency_data and mode != "RGBA":
            white = Image.new("RGBA", image.size, "white")
            image = Image.alpha_composite(white, image.convert("RGBA"))
        return image if image.mode == mode else image.convert(mode)


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    try:
        with Image.open(path) as file:
            yield file
    except (OSError, RuntimeError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        is_the_files = isinstance(error, InputError | OSError)
        if not (is_the_files or raised_within(error, "PIL", "imagecodecs")):
            raise
        raise InputError(f"{path} is not a readable image ({error}); fix or remove it") from error


def _eight_bits(image: Image.Image) -> Image.Image:
    """Scale 16-bit and floating-point pixels, which Pillow would clip at 255."""
    values, white = np.asarray(image), 1 if image.mode == "F" else 2**16 - 1
    if not 0 <= values.min() <= values.max() <= white:
        raise InputError(f"its pixels span {values.min():g} to {values.max():g}, not 0 to {white}")
    return Image.fromarray((values * (255 / white)).round().astype(np.uint8))


def read_image(path: Path, shape: Sequence[int], ranges: PixelRanges | None = None) -> Array:
    """Return a whole image, stretched to that (C, H, W).

    Without ``ranges`` it is uint8, whatever the file's depth. With them it is float32, from 0 to 1.
    """
    if ranges:
        with _opened(path) as file:
            if (pixels := read_deep(file)) is not None:
                return to_fractions(pixels, ranges, shape)
        return read_image(path, shape) / np.float32(255)
    channels, height, width = shape
    image = open_image(path, MODES[channels], max(height, width))
    image = image.resize((width, height), Image.Resampling.BICUBIC)
    return np.asarray(image).reshape(height, width, channels).transpose(2, 0, 1)


def pixel_type(ranges: PixelRanges) -> type[np.generic]:
    """Return the type of what ``read_image`` gives."""
    return np.float32 if ranges else np.uint8


def measure_ranges(paths: Sequence[Path]) -> dict[str, list[float]]:
    """Return the ranges that cover all pixels of the deep files. There are none for 8 bits."""

    def extremes(path: Path) -> tuple[str, float, float] | None:
        with _opened(path) as file:
            if (pixels := read_deep(file)) is None:
                return None
        colours = without_alpha(pixels)
        return kind_of(pixels), float(colours.min()), float(colours.max())

    found: dict[str, list[float]] = {}
    for kind, darkest, brightest in filter(None, read_images(paths, extremes)):
        found.setdefault(kind, []).extend((darkest, brightest))
    return {kind: covering_range(kind, min(ends), max(ends)) for kind, ends in found.items()}


def read_images(paths: Sequence[Path], read: Callable[[Path], Read]) -> Iterator[Read]:
    """Decode in parallel and in order, with a progress bar. An error names every bad file."""
    failures: dict[Path, InputError] = {}
    bar = tqdm(
        total=len(paths), desc="decoding", unit="image", leave=False, delay=1, disable=is_quiet()
    )
    with ThreadPoolExecutor(os.cpu_count()) as pool, bar:
        for start in range(0, len(paths), 512):  # A bounded queue keeps the memory flat.
            queue = [(path, pool.submit(read, path)) for path in paths[start : start + 512]]
            for path, image in queue:
                bar.update()
                if isinstance(error := image.exception(), InputError):
                    failures[path] = error
                elif not failures:
                    yield image.result()
    if failures:
        first, *others = failures
        more = f". Also unreadable ({len(others)}): {', '.join(map(str, others[:20]))}" * bool(
            others
        )
        raise InputError(f"{failures[first]}{more}") from failures[first]
