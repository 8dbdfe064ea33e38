"""Picks the dataset class for a file or folder that is given in a class's place."""

import os
from pathlib import Path
from typing import Any

from qkzoo.config.documents import SUFFIXES
from qkzoo.config.keys import Config
from qkzoo.config.mistakes import find_class
from qkzoo.datamodules import KFoldDataModule
from qkzoo.datamodules.readers import tables

_ARRAYS = (".npz", ".npy")


def is_data_path(value: Any) -> bool:
    """Whether a value of ``data`` names data, and neither a class nor a file of options."""
    if not isinstance(value, str):
        return isinstance(value, os.PathLike)
    if not value or value.lstrip().startswith("{") or value.endswith((*SUFFIXES, ".py")):
        return False
    path = Path(value)
    if path.name != value or path.suffix in (*tables.SUFFIXES, *_ARRAYS):
        return True
    return path.exists() and find_class(value, [KFoldDataModule]) is None


def data_options(path: str | os.PathLike[str]) -> Config:
    """Return the options that read a file or a folder."""
    return {"data": data_class(path), "data.path": os.fspath(path)}


def data_class(path: str | os.PathLike[str]) -> str:
    found = Path(path).expanduser()
    if found.is_dir():
        return "qkzoo.datamodules.ImageFolder"
    if not (found.suffix or found.exists()):
        raise FileNotFoundError(f"the data {path} does not exist; give a file or a folder")
    return f"qkzoo.datamodules.{'Arrays' if found.suffix.lower() in _ARRAYS else 'Table'}"
