"""Turns the data that a caller gives in Python into a config's ``data`` section."""

import json
import os
from dataclasses import asdict, dataclass, field, fields, is_dataclass
from typing import Any

import numpy as np

from qkzoo.config import Config, Recipe
from qkzoo.config.data_paths import data_options
from qkzoo.datamodules import KFoldDataModule, Samples
from qkzoo.datamodules.datasets.in_memory import as_samples
from qkzoo.errors import InputError
from qkzoo.references import Reference

_IN_MEMORY = "qkzoo.datamodules.InMemory"
_OF_FILES = ("data.root", "data.groups", "data.group", "data.rename_classes")
_COMMON = fields(KFoldDataModule)


@dataclass(frozen=True)
class GivenData:
    """
    Args:
        options: What puts the data in the place of a recipe's own.
        arrays: Its samples, if they are in memory.
        classes: Each class's label as the caller wrote it, by its name.
    """

    options: Config = field(default_factory=dict)
    arrays: Samples | None = None
    classes: dict[str, Any] = field(default_factory=dict)

    def applied_to(self, recipe: Recipe) -> Recipe:
        """The recipe keeps such options as its batch size, where the data does not set them."""
        return recipe.changed(self.options)


def given_data(X: Any, y: Any, groups: Any, data: Any, options: Config) -> GivenData:
    """Take arrays, a path or a DataModule, or none if the recipes bring their own data."""
    if isinstance(X, KFoldDataModule | str | os.PathLike) and data is None:
        X, data = None, X
    if data is not None and not all(each is None for each in (X, y, groups)):
        raise InputError("give either X and y, or data, but not both")
    if isinstance(data, str | os.PathLike):
        return GivenData(data_options(data))
    if data is not None:
        return _of_module(data)
    if (X is None) != (y is None) or (X is None and groups is not None):
        raise InputError("give both X and y: the samples, and the class of each")
    if X is None:
        return GivenData()
    samples = as_samples(X, y, groups, options.get("data.channels", "auto"))
    first = np.unique(samples.labels, return_index=True)[1]
    classes = dict(zip(samples.class_names, np.asarray(y).ravel()[first].tolist(), strict=True))
    return GivenData({"data": _IN_MEMORY, **dict.fromkeys(_OF_FILES)}, samples, classes)


def _of_module(data: Any) -> GivenData:
    if not isinstance(data, KFoldDataModule):
        raise InputError(
            f"data must be a path or one of qkzoo's DataModules, not {type(data).__name__}; "
            "give arrays as X and y"
        )
    defaults = {each.name: each.default for each in _COMMON} | {"augment": type(data.augment)()}
    values = {each.name: getattr(data, each.name) for each in fields(data) if each.init}
    stated = {
        f"data.{name}": asdict(value) if is_dataclass(value) else value  # type: ignore[arg-type]
        for name, value in values.items()
        if name not in defaults or value != defaults[name]
    }
    if "<locals>" not in type(data).__qualname__ and (plain := _as_plain(stated)) is not None:
        return GivenData({"data": Reference.to(type(data)), **plain})
    # No config can describe it, so its samples are taken as they are.
    common = {f"data.{name}" for name in defaults} - set(_OF_FILES)
    options = {key: value for key, value in stated.items() if key in common}
    return GivenData({"data": _IN_MEMORY, **dict.fromkeys(_OF_FILES), **options}, data.samples)


def _as_plain(options: Config) -> Config | None:
    try:
        return dict(json.loads(json.dumps(options, default=os.fspath)))
    except TypeError:
        return None
