"""Decodes image files, the same way for training and for prediction."""

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps
from tqdm import tqdm

from qkzoo.datamodules.samples import Array

SUFFIXES = {
    ".bmp",
    ".gif",
    ".jfif",
    ".jpeg",
    ".jpg",
    ".pgm",
    ".png",
    ".ppm",
    ".tif",
    ".tiff",
    ".webp",
}
_MODES = {1: "L", 3: "RGB", 4: "RGBA"}


def find_images(folder: Path) -> list[Path]:
    """List the images in and below a folder, in a fixed order, leaving out hidden ones."""
    return sorted(
        path
        for path in folder.rglob("*")
        if path.suffix.lower() in SUFFIXES
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
    )


def read_image(path: Path, shape: Sequence[int]) -> Array:
    """Return an image upright, with transparency on white, as uint8 of that (C, H, W)."""
    channels, height, width = shape
    if channels not in _MODES:
        raise ValueError(f"no image file has the model's {channels} channels; give an .npz file")
    try:
        with Image.open(path) as file:
            image = ImageOps.exif_transpose(file)
    except (OSError, SyntaxError, Image.DecompressionBombError) as error:
        raise ValueError(f"{path} is not a readable image ({error}); fix or remove it") from error
    if image.mode.startswith("I"):  # Pillow would clip 16-bit values at 255.
        image = Image.fromarray((np.asarray(image) / 257).round().clip(0, 255).astype(np.uint8))
    if image.has_transparency_data and channels != 4:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    image = image.convert(_MODES[channels]).resize((width, height), Image.Resampling.BICUBIC)
    return np.asarray(image).reshape(height, width, channels).transpose(2, 0, 1)


def read_images(paths: Sequence[Path], shape: Sequence[int]) -> Iterator[Array]:
    """Decode in parallel and in order, with a progress bar."""
    bar = tqdm(total=len(paths), desc="decoding", unit="image", leave=False, delay=1)
    with ThreadPoolExecutor(os.cpu_count()) as pool, bar:
        for start in range(0, len(paths), 512):  # A bounded queue keeps the memory flat.
            for image in pool.map(partial(read_image, shape=shape), paths[start : start + 512]):
                bar.update()
                yield image
