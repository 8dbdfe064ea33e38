"""Reads the pixels of images with more than 8 bits, at their full precision.

A file rarely says how many of its bits the camera used. So a dataset has one range for all its
integer files and one for all its floating-point files, which keeps their brightness comparable.
"""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image, ImageOps

from qkzoo.datamodules.samples import Array
from qkzoo.errors import InputError

PixelRanges = Mapping[str, list[float]]  # black and white, by kind of number
NOMINAL_RANGES: PixelRanges = {"integer": [0, 2**16 - 1], "float": [0, 1]}
_LUMA = (0.299, 0.587, 0.114)  # as in Pillow's conversion to grey
_UNSIGNED, _SEPARATE_PLANES = (1,), 2  # values of TIFF tags


def read_deep(file: Any) -> Array | None:
    """Return an open file's upright (H, W, bands) pixels, or None if they have 8 bits at most."""
    if file.mode[0] in "IF":
        unsigned = file.format == "TIFF" and _tag(file, "SampleFormat", _UNSIGNED) == _UNSIGNED
        ImageOps.exif_transpose(file, in_place=True)
        pixels = np.asarray(file)[..., None]
        if not np.isfinite(pixels).all():
            raise InputError("it has NaN or infinite pixels")
        return pixels.view(np.uint32) if unsigned and file.mode == "I" else pixels
    if file.mode not in ("LA", "RGB", "RGBA") or (colour := _decode_colour(file)) is None:
        return None
    rows, columns = colour.shape[:2]
    # Turn the pixels' positions as Pillow would turn the image.
    positions = Image.fromarray(np.arange(rows * columns, dtype=np.int32).reshape(rows, columns))
    positions.getexif()[ExifTags.Base.Orientation] = _tag(file, "Orientation", 1)
    ImageOps.exif_transpose(positions, in_place=True)
    return np.asarray(colour.reshape(rows * columns, -1)[np.asarray(positions), : len(file.mode)])


def kind_of(pixels: Array) -> str:
    return "float" if pixels.dtype.kind == "f" else "integer"


def without_alpha(pixels: Array) -> Array:
    return pixels[..., : 1 if pixels.shape[2] < 3 else 3]


def covering_range(kind: str, darkest: float, brightest: float) -> list[float]:
    """Round a dataset's extremes outwards to powers of 4: for integers, to 8, 10, 12, ... bits."""

    def rounded(value: float) -> float:
        return 4.0 ** math.ceil(math.log2(value) / 2) if value > 0 else 0.0

    black = 0.0 - rounded(-darkest)
    if kind == "integer":
        return [black, max(rounded(brightest + 1), 256.0) - 1]
    return [black, rounded(brightest) or float(black == 0)]


def to_fractions(pixels: Array, ranges: PixelRanges, shape: Sequence[int]) -> Array:
    """Stretch deep pixels to (C, H, W) floats from 0 to 1, with any transparency on white."""
    channels, height, width = shape
    black, white = {**NOMINAL_RANGES, **ranges}[kind_of(pixels)]
    values = (without_alpha(pixels) - np.float64(black)) / (white - black)
    if not -1 <= values.mean() <= 2:  # A few pixels may well saturate, but this is another unit.
        raise InputError(
            f"its pixels average {without_alpha(pixels).mean():g}, "
            f"and the model was trained on {black:g} to {white:g}"
        )
    if pixels.shape[2] in (2, 4):
        values = 1 + (values - 1) * (pixels[..., -1:] / np.iinfo(pixels.dtype).max)
    if values.shape[2] > channels:
        values = (values @ _LUMA)[..., None]
    bands = (Image.fromarray(band.astype(np.float32)) for band in values.transpose(2, 0, 1))
    resized = np.array([band.resize((width, height), Image.Resampling.BICUBIC) for band in bands])
    return np.broadcast_to(resized.clip(0, 1), shape)


def _decode_colour(file: Any) -> Array | None:
    """Decode a file of several bands, if it is deep. Pillow would keep only the top 8 bits."""
    import imagecodecs

    path, pixels = Path(file.filename), None
    if file.format == "PNG" and ";16" in file.tile[0].args:
        pixels = imagecodecs.png_decode(path.read_bytes())
    elif file.format == "TIFF" and max(_tag(file, "BitsPerSample", (8,))) > 8:
        pixels = imagecodecs.tiff_decode(path.read_bytes())
        if _tag(file, "PlanarConfiguration", 1) == _SEPARATE_PLANES:
            pixels = np.moveaxis(pixels, 0, 2)
    elif file.format == "JPEG2000":
        pixels = imagecodecs.jpeg2k_decode(path.read_bytes())
    elif file.format == "PPM" and (tile := file.tile[0]).codec_name == "ppm" and tile.args[1] > 255:
        shape = file.height, file.width, 3
        pixels = np.fromfile(path, ">u2", math.prod(shape), offset=tile.offset)
        if pixels.size < math.prod(shape):
            raise InputError("it is cut short")
        pixels = pixels.reshape(shape)
    return pixels if pixels is not None and pixels.itemsize > 1 else None


def _tag(file: Any, name: str, default: Any) -> Any:
    tags = file.tag_v2 if file.format == "TIFF" else file.getexif()
    return tags.get(ExifTags.Base[name], default)
