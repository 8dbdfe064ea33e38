"""Reads new, unlabelled inputs for a trained model."""

import logging
from pathlib import Path

import numpy as np
import pandas as pd

from qkzoo.checkpoint import Provenance
from qkzoo.datamodules.readers import tables
from qkzoo.datamodules.readers.images import (
    MODES,
    as_text,
    find_images,
    pixel_type,
    read_image,
    read_images,
)
from qkzoo.datamodules.readers.npz import Channels, as_inputs, open_numpy, read_unlabelled
from qkzoo.datamodules.readers.positions import named_by_position
from qkzoo.datamodules.samples import Array
from qkzoo.errors import InputError
from qkzoo.layers.preprocessing.table import TableEncoder

Inputs = tuple[Array, list[str] | None]  # raw samples, and their names if they have any

_log = logging.getLogger(__name__)


def read_inputs(
    path: Path,
    model: Provenance,
    channels: Channels = "auto",
    encoding: str | None = None,
    header: bool = True,
) -> Inputs:
    """Read images, a NumPy file or a table. ``channels`` decides where a shape fits both ways."""
    shape = model.raw_shape
    if not path.exists():
        raise FileNotFoundError(f"--input {path} does not exist")
    if path.is_file() and path.suffix.lower() in (".npy", ".npz"):
        with open_numpy(path) as archive:
            return _shaped(read_unlabelled(archive), shape, channels), None
    if model.column_names and path.is_file():
        return read_rows(path, model, encoding=encoding, header=header)
    if len(shape) != 3:
        kinds = "a table or an .npz file" if model.column_names else "an .npz file"
        raise InputError(f"the model takes {shape[0]} features, not {path}; give {kinds}")
    if not (files := find_images(path)):
        raise InputError(f"{path} holds no images; give an image, a folder of them or an .npz file")
    if shape[0] not in MODES:
        raise InputError(f"no image file has the model's {shape[0]} channels; give an .npz file")
    images = read_images(files, lambda file: read_image(file, shape, model.pixel_ranges))
    inputs = np.fromiter(images, (pixel_type(model.pixel_ranges), shape), len(files))
    return inputs, list(map(as_text, files))


def read_rows(
    path: Path,
    model: Provenance,
    id_column: str | None = None,
    encoding: str | None = None,
    header: bool = True,
) -> Inputs:
    """Read a model's features from a table, and the rows' names from a column of it."""
    frame, names = read_frame(path, model, id_column, encoding, header)
    encoder = TableEncoder.of(model.encoder)
    return frame.to_numpy(float) if encoder is None else encoder.raw_rows(frame), names


def read_frame(
    path: Path, model: Provenance, id_column: str | None, encoding: str | None, header: bool
) -> tuple[pd.DataFrame, list[str] | None]:
    """Read a model's columns as a DataFrame, which keeps the categories that it does not know."""
    if not model.column_names or path.suffix.lower() in (".npy", ".npz"):
        raise InputError("--id is for a table, and a model with named features; leave it out")
    table = tables.read_table(path, model.column_names, header=header, encoding=encoding)
    trained = model.config.get("data", {}).get("init_args", {})
    others = [trained.get("target"), trained.get("group"), *trained.get("ignore", [])]
    if table.numbered:
        columns = model.file_columns or model.column_names
        table = named_by_position(table, columns, model.column_names, str(trained.get("target")))
    names = None if id_column is None else table.text(id_column).tolist()
    table.require_apart(model.column_names, [str(name) for name in others if name])
    frame = table.frame(model.column_names, model.categorical_columns, infer=False)
    _log.info(f"{path}: {len(frame):,} rows, {frame.isna().any(axis=1).sum():,} of them with gaps")
    return frame, names


def _shaped(values: Array, shape: tuple[int, ...], channels: Channels) -> Array:
    layouts: dict[tuple[int, ...], Channels] = {(*shape[1:], shape[0]): "last", shape: "first"}
    if len(layouts) == 1 and len(shape) == 3 and channels == "last":
        layouts[shape] = "last"
    if len(shape) == 3 and shape[0] == 1:
        layouts[shape[1:]] = "first"
    if values.shape[1:] not in layouts and values.shape in layouts:
        values = values[None]  # one sample
    if values.shape[1:] not in layouts:
        raise InputError(f"the model takes samples of shape {shape}, not {values.shape[1:]}")
    return as_inputs(values, layouts[values.shape[1:]])
