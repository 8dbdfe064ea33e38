"""Labeled Faces in the Wild (Huang et al. 2007), through scikit-learn."""

import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from qkzoo.checkpoint import Provenance
from qkzoo.datamodules.base import KFoldDataModule
from qkzoo.datamodules.readers.cache import cache_path, cached_array
from qkzoo.datamodules.readers.download import download, unpack
from qkzoo.datamodules.readers.images import as_text, find_images, open_image, read_images
from qkzoo.datamodules.readers.inputs import Inputs
from qkzoo.datamodules.samples import Array, Samples
from qkzoo.errors import InputError

URL = "https://ndownloader.figshare.com/files/5976015"  # scikit-learn's mirror
MD5 = "1b42dfed7d15c9b2dd63d5e5840c86ad"
PHOTOGRAPH = (250, 250)
LEFT, TOP, RIGHT, BOTTOM = FACE = (78, 70, 172, 195)  # scikit-learn's crop


@dataclass(kw_only=True, eq=False)
class LFW(KFoldDataModule):
    """Greyscale faces from funneled news photographs, with one class for each person."""

    min_faces: int = 70
    """Keep the people with at least this many images: 70 gives seven people, and 200 two."""
    resize: float = 0.4
    """The scale of the 125x94 crop: 0.4 gives 50x37 pixels."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0.02 <= self.resize <= 2:
            raise InputError(f"data.resize is a scale from 0.02 to 2, not {self.resize}")

    def load(self) -> Samples:
        people = self._people()
        files = [file for files in people.values() for file in files]
        shape = (1, int(self.resize * (BOTTOM - TOP)), int(self.resize * (RIGHT - LEFT)))
        record = np.dtype([("face", "<f4", shape), ("label", "<i8")])

        def records() -> Iterator[bytes]:
            faces, labels = _fetch(people, self.resize)
            yield np.rec.fromarrays([faces[:, None], labels], record).tobytes()

        path = cache_path(self.folder, files, ("lfw", self.min_faces, shape))
        table = cached_array(path, [len(files)], record, records())
        names = sorted(name.replace("_", " ") for name in people)
        return Samples(table["face"], np.array(table["label"]), names)

    def read_inputs(self, path: Path, model: Provenance) -> Inputs:
        files = find_images(path)
        if not files or len(model.input_shape) != 3:
            return super().read_inputs(path, model)
        faces = read_images(files, lambda file: read_face(file, model.input_shape))
        return np.stack(list(faces)), list(map(as_text, files))

    def _people(self) -> dict[str, list[Path]]:
        home = self.folder / "lfw_home"
        photographs = home / "lfw_funneled"
        if not photographs.exists():
            unpack(download(URL, home / "lfw-funneled.tgz", MD5), photographs)
        people: dict[str, list[Path]] = {}
        for file in find_images(photographs):
            if file.parent.parent == photographs:
                people.setdefault(file.parent.name, []).append(file)
        if len(people) < 2:
            raise InputError(f"{photographs} is incomplete; delete it to unpack it again")
        second = sorted(map(len, people.values()))[-2]
        if self.min_faces > second:
            raise InputError(
                f"data.min_faces {self.min_faces} leaves under two people; use at most {second}"
            )
        return {name: files for name, files in people.items() if len(files) >= self.min_faces}


def read_face(path: Path, shape: Sequence[int]) -> Array:
    """Prepare an image as scikit-learn does. One that is not 250x250 is taken to be a crop."""
    image = open_image(path, "RGB")
    if image.size == PHOTOGRAPH:
        image = image.crop(FACE)
    pixels = np.asarray(image.resize((shape[2], shape[1])), np.float32) / 255
    return np.asarray(pixels.mean(2)[None])


def _fetch(people: dict[str, list[Path]], resize: float) -> tuple[Array, Array]:
    """Run scikit-learn on a copy: its own cache misses changes, and stray files stop it."""
    from sklearn.datasets import fetch_lfw_people

    with TemporaryDirectory() as scratch:
        home = Path(scratch, "lfw_home")
        for name, files in people.items():
            (folder := home / "lfw_funneled" / name).mkdir(parents=True)
            for file in files:
                shutil.copyfile(file, folder / file.name)
        for unread in ("pairs.txt", "pairsDevTrain.txt", "pairsDevTest.txt"):
            (home / unread).touch()
        try:
            fetched = fetch_lfw_people(data_home=scratch, resize=resize, download_if_missing=False)
        except (OSError, ValueError):
            for file in (file for files in people.values() for file in files):
                open_image(file, "RGB")  # This error names the file.
            raise
    return fetched.images, fetched.target
