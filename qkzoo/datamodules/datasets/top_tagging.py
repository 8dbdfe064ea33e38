"""The top-tagging reference dataset (Kasieczka, Plehn, Thompson and Russell 2019)."""

import pickletools
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from qkzoo.datamodules.datasets.jets import CHUNK, JetFile, Jets
from qkzoo.datamodules.readers.download import download
from qkzoo.datamodules.readers.origin import raised_within
from qkzoo.datamodules.samples import Array
from qkzoo.errors import InputError

URL = "https://zenodo.org/records/2603256/files"
MD5 = {
    "train": "45663819f47c13724f67eb0fd80bfa5c",
    "val": "dca4b7248027618f041f9baa86d360fc",
    "test": "13163479dee30a5fe546e4536cc3d04d",
}
_LABEL = "is_signal_new"
_Block = tuple[list[str], Any, str | None]  # its columns, its node, and its field in that node


@dataclass(kw_only=True, eq=False)
class TopTagging(Jets):
    """Top-quark jets against QCD jets, with the published splits."""

    published = True

    class_names: ClassVar[list[str]] = ["QCD", "top"]

    path: str | None = None
    """A folder with train.h5, val.h5 and test.h5 of your own, in the same format."""
    mass_window: tuple[float, float] | None = (145.0, 205.0)
    """Keep the jets whose mass lies between these, in GeV; null keeps all."""

    def files(self) -> dict[str, Path]:
        if self.path is None:
            folder = self.folder / "top_tagging"
            return {s: download(f"{URL}/{s}.h5", folder / f"{s}.h5", MD5[s]) for s in MD5}
        files = {split: Path(self.path, f"{split}.h5") for split in MD5}
        if missing := [file.name for file in files.values() if not file.is_file()]:
            raise FileNotFoundError(f"data.path {self.path} lacks {', '.join(missing)}")
        return files

    def open(self, path: Path) -> JetFile | None:
        if path.suffix.lower() not in (".h5", ".hdf5"):
            return None
        with _blocks(path) as blocks:
            columns = {name for names, _, _ in blocks for name in names}
            count = int(blocks[0][1].nrows)
        slots = range(max(1, sum(name.startswith("E_") for name in columns)))
        wanted = [f"{part}_{slot}" for slot in slots for part in ("E", "PX", "PY", "PZ")]
        if missing := [name for name in wanted if name not in columns]:
            raise InputError(f"{path} lacks the column {missing[0]}; give a top-tagging file")
        return JetFile(count, _chunks(path, count, wanted))


def _chunks(path: Path, count: int, wanted: list[str]) -> Iterator[tuple[Array, Array]]:
    with _blocks(path) as blocks:
        for start in range(0, count, CHUNK):
            stop = min(start + CHUNK, count)
            read = {node: node.read(start, stop) for node in {node for _, node, _ in blocks}}
            columns: dict[str, Array] = {}
            for names, node, field in blocks:
                values = read[node] if field is None else read[node][field]
                columns.update(zip(names, values.reshape(stop - start, -1).T, strict=True))
            momenta = np.array([columns[name] for name in wanted]).T.reshape(stop - start, -1, 4)
            yield momenta, columns.get(_LABEL, np.full(stop - start, -1))


@contextmanager
def _blocks(path: Path) -> Iterator[list[_Block]]:
    """Yield the blocks of a pandas frame.

    pandas itself would unpickle the file's attributes, and so run whatever code they hold.
    """
    import tables

    blocks = None
    try:
        with tables.open_file(path, allow_pickle=False) as file:
            yield (blocks := _find_blocks(file.get_node("/table")))
    except (tables.HDF5ExtError, AttributeError, LookupError, TypeError, ValueError) as error:
        if blocks is not None and not raised_within(error, "tables"):  # The caller's own fault.
            raise
        raise InputError(
            f"{path} is damaged, or is no pandas HDF5 file with the key 'table'; "
            "save it again, or delete it to download it again"
        ) from error


def _find_blocks(frame: Any) -> list[_Block]:
    blocks: list[_Block]
    if "table" in frame:
        node = frame.table
        fields = node.colnames[1:]  # after the index
        blocks = [(_strings(node.attrs[f"{name}_kind"]), node, name) for name in fields]
    else:
        names = (f"block{block}" for block in range(frame._v_attrs.nblocks))
        blocks = [
            (frame[f"{name}_items"][:].astype(str).tolist(), frame[f"{name}_values"], None)
            for name in names
        ]
        if any(node.shape != (blocks[0][1].nrows, len(columns)) for columns, node, _ in blocks):
            raise InputError("its blocks are not numbers for the same rows")
    if not blocks:
        raise InputError("it has no columns")
    return blocks


def _strings(pickled: bytes) -> list[str]:
    """Read a pickled list of names without unpickling it."""
    return [value for _, value, _ in pickletools.genops(pickled) if isinstance(value, str)]
