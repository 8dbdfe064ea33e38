"""A bad file is the user's mistake. A fault in a reader is not, and keeps its traceback."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from qkzoo.datamodules import Arrays, Table, TopTagging
from qkzoo.datamodules.datasets import top_tagging
from qkzoo.datamodules.readers import delimited, images, npz
from qkzoo.errors import InputError


def read_archive():
    np.savez("data.npz", X=np.eye(4), y=[0, 1, 0, 1])
    return Arrays(path="data.npz").samples


def read_table():
    Path("data.csv").write_text("x,label\n1,a\n2,b\n3,a\n4,b\n")
    return Table(path="data.csv", target="label").samples


def read_image():
    Image.fromarray(np.zeros((4, 4), np.uint16)).save("image.png")
    return images.open_image(Path("image.png"), "L")


def read_jets():
    jets = TopTagging()
    return next(jets.open(jets.files()["train"]).chunks)


@pytest.mark.parametrize(
    ("read", "module", "function"),
    [
        (read_archive, npz, "as_inputs"),
        (read_table, delimited, "find_header"),
        (read_image, images, "_eight_bits"),
        (read_jets, top_tagging, "min"),
    ],
)
def test_a_fault_in_a_reader_is_not_put_down_to_the_file(monkeypatch, read, module, function):
    def faulty(*_):
        raise ValueError("our own fault")

    read()
    monkeypatch.setattr(module, function, faulty, raising=function != "min")
    with pytest.raises(ValueError, match=r"^our own fault$") as caught:
        read()
    assert not isinstance(caught.value, InputError)


@pytest.mark.parametrize("name", ["deep.png", "deep.ppm"])
def test_a_deep_image_that_is_cut_short_is_the_users_mistake(name):
    import imagecodecs

    pixels = np.random.default_rng(0).integers(2**16, size=(16, 16, 3), dtype=np.uint16)
    ppm = b"P6 16 16 65535\n" + pixels.tobytes()
    Path(name).write_bytes((ppm if name.endswith("ppm") else imagecodecs.png_encode(pixels))[:700])
    with pytest.raises(InputError, match=f"{name} is not a readable image"):
        images.measure_ranges([Path(name)])
