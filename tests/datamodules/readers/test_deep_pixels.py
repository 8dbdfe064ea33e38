"""Images of more than 8 bits keep every level, on one scale that travels with the checkpoint."""

from pathlib import Path

import imagecodecs
import numpy as np
import pandas as pd
import pytest
import tifffile
import torch
from PIL import Image

from qkzoo import zoo
from qkzoo.datamodules import ImageFolder
from qkzoo.datamodules.readers.images import measure_ranges, read_image

RAMP = np.linspace(0, 1, 48).reshape(6, 8)
COLOUR = np.stack([RAMP, RAMP[::-1], RAMP / 2], 2)


def save(path, pixels, **tiff_options):
    (path := Path(path)).parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".tif":
        tifffile.imwrite(path, pixels, **tiff_options)
    elif path.suffix == ".ppm":
        path.write_bytes(b"P6 8 6 65535\n" + pixels.astype(">u2").tobytes())
    else:
        imagecodecs.imwrite(path, pixels)
    return path


def load(path="pictures", **options):
    return ImageFolder(path=path, root="root", size=(6, 8), **options).samples


@pytest.mark.parametrize(
    ("suffix", "dtype", "picture", "black", "white"),
    [
        ("png", "uint16", RAMP, 0, 1023),
        ("png", "uint16", RAMP, 0, 4095),
        ("tif", "uint16", RAMP, 0, 16383),
        ("tif", "uint16", RAMP, 0, 65535),
        ("tif", "int16", RAMP, -1024, 4095),
        ("tif", "int32", RAMP, 0, 2**20 - 1),
        ("tif", "uint32", RAMP, 0, 2**32 - 1),
        ("tif", "float32", RAMP, 0, 1),
        ("tif", "float32", RAMP, -4, 256),
        ("tif", "float32", RAMP, 0, 4**-10),
        *((suffix, "uint16", COLOUR, 0, 4095) for suffix in ("png", "tif", "ppm", "jp2")),
    ],
    ids=lambda value: {2: "grey", 3: "colour"}.get(np.ndim(value)),
)
def test_every_level_is_kept_and_a_dim_image_stays_dim(suffix, dtype, picture, black, white):
    stored = [(black + (white - black) * picture * gain).astype(dtype) for gain in (1, 0.1)]
    for name, pixels in zip(("bright", "dim"), stored, strict=True):
        save(f"pictures/{name}/image.{suffix}", pixels)
    expected = (np.stack([np.atleast_3d(p) for p in stored]) - np.float64(black)) / (white - black)
    expected = np.broadcast_to(expected, (2, 6, 8, 3)).transpose(0, 3, 1, 2)
    np.testing.assert_allclose(load().inputs, expected, atol=1e-6)


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("layout", ["turned", "planes", "alpha", "grey and alpha", "turned grey"])
def test_a_deep_file_looks_as_its_8_bit_version_does(layout, channels):
    alpha, turned = RAMP[:, ::-1, None], {"extratags": [(274, "H", 1, 6)]}
    suffix, picture, options = {
        "turned": ("tif", COLOUR, turned),
        "planes": ("tif", COLOUR.transpose(2, 0, 1), {"photometric": "rgb", "planarconfig": 2}),
        "alpha": ("png", np.dstack([COLOUR, alpha]), {}),
        "grey and alpha": ("png", np.dstack([RAMP, alpha]), {}),
        "turned grey": ("tif", RAMP, {"compression": "zlib", **turned}),
    }[layout]
    shallow = save(f"8.{suffix}", (255 * picture).astype(np.uint8), **options)
    deep = save(f"16.{suffix}", (255 * picture).astype(np.uint16) * 257, **options)
    shape = (channels, 8, 6) if "turned" in layout else (channels, 6, 8)
    ranges = measure_ranges([shallow, deep])
    assert ranges == {"integer": [0, 65535]}
    expected = read_image(shallow, shape, ranges)
    np.testing.assert_allclose(read_image(deep, shape, ranges), expected, atol=0.006)


def test_held_out_folders_have_no_say_in_the_range():
    for name in ("train/a", "train/b", "test/a"):
        white = 1500 if "test" in name else 1000
        save(f"pictures/{name}/image.png", (white * RAMP).astype(np.uint16))
    samples = load()
    assert samples.pixel_ranges == {"integer": [0, 1023]}
    assert samples.inputs[2].max() == 1


def test_the_cache_follows_a_change_of_range():
    for name, white in (("a", 1023), ("b", 1023), ("b", 4095)):
        save(f"pictures/{name}/image.png", (white * RAMP).astype(np.uint16))
        if name == "b":
            assert load().inputs[0].max() == pytest.approx(1023 / white)


def test_a_pixel_that_is_no_number_is_refused():
    with pytest.raises(ValueError, match=r"gap\.tif is not a readable image .*NaN"):
        measure_ranges([save("gap.tif", np.where(RAMP > 0.5, np.nan, RAMP).astype(np.float32))])


@pytest.fixture
def trained(qkzoo):
    """Fit to 12-bit files. ``dim`` holds others, which alone would pass for 10-bit ones."""
    random = np.random.default_rng(0)
    for folder, white in (("pictures", 4095), ("dim", 1000)):
        for number in range(20):
            pixels = random.integers(white, size=(8, 8), dtype=np.uint16)
            save(f"{folder}/{number % 2}/{number}.png", pixels)
    data = "--data ImageFolder --data.path pictures --data.root root --data.size 8"
    qkzoo(f"fit --config digits/kan {data} --trainer.max_epochs 1 --out run")


@pytest.mark.parametrize("has_ranges", [True, False])
def test_predict_and_test_read_files_as_the_checkpoint_was_trained(qkzoo, trained, has_ranges):
    pixels = np.stack([Image.open(file) for file in sorted(Path("dim").glob("*/*.png"))])
    inputs = pixels / 4095
    if not has_ranges:
        content = torch.load("run/best.ckpt")
        del content["qkzoo"]["pixel_ranges"]
        torch.save(content, "run/best.ckpt")
        inputs = (pixels / 257).round() / 255
    images = torch.tensor(inputs).float()[:, None].expand(-1, 3, -1, -1)
    expected = zoo.load("run/best.ckpt")(images).softmax(1)[:, 1].detach()
    assert expected.std() > 3e-5

    ImageFolder(path="dim", root="root", size=8).load()  # fills the cache, on another scale
    qkzoo("predict --ckpt_path run/best.ckpt --input dim --out new.csv")
    qkzoo("test --ckpt_path run/best.ckpt --data.path dim --out scored")
    for table in ("new.csv", "scored/predictions.csv"):
        np.testing.assert_allclose(pd.read_csv(table)["p_1"], expected, atol=5e-6)


def test_an_image_in_another_unit_is_refused(qkzoo, trained):
    save("sixteen.png", (65535 * RAMP).astype(np.uint16))
    error = qkzoo.refuses("predict --ckpt_path run/best.ckpt --input sixteen.png")
    assert "trained on 0 to 4095" in error
