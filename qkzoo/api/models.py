"""Turns the models and options that a caller gives in Python into recipes."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.base import clone

from qkzoo.config import Config, Recipe
from qkzoo.config.keys import flatten
from qkzoo.config.models import GIVEN, is_import_path, model_options
from qkzoo.configs import find_config
from qkzoo.errors import InputError
from qkzoo.experiments.contenders import name_of
from qkzoo.references import Reference, digest


def is_recipe(model: Any) -> bool:
    """Whether it names a recipe or a YAML file, and so may bring data of its own."""
    return isinstance(model, os.PathLike) or (isinstance(model, str) and not is_import_path(model))


def model_name(model: Any) -> str:
    if isinstance(model, str | os.PathLike):
        return name_of(os.fspath(model))
    if isinstance(model, type):
        return model.__name__
    steps = getattr(model, "steps", None)
    return f"{type(steps[-1][1]).__name__} pipeline" if steps else type(model).__name__


def read_model(model: Any) -> Recipe:
    """Return the unchecked recipe of a name, a file, a class or a scikit-learn object."""
    if is_recipe(model):
        return Recipe.read(find_config(os.fspath(model)))
    if isinstance(model, str):
        return Recipe().changed(model_options(model))
    if isinstance(model, type):
        if "<locals>" in model.__qualname__:
            raise InputError(f"{model.__name__} is defined within a function; move it outside")
        return Recipe().changed({"model": Reference.to(model)})
    if not (hasattr(model, "fit") and hasattr(model, "get_params")):
        raise InputError(
            "a model must be a name, a recipe, a class, a qkzoo.Estimator or a scikit-learn "
            f"classifier, not {type(model).__name__}"
        )
    unfitted = clone(model)
    # The digest tells a store when the object's settings have changed.
    name = f"{Reference.to(unfitted)}#{digest(unfitted)}"
    return Recipe().changed({"model": GIVEN, "model.path": Reference.to(unfitted, name)})


def as_options(options: Mapping[str, Any] | None, prefix: str = "") -> Config:
    """Return options as plain data under dotted keys, such as a YAML file would give."""
    if not isinstance(options := options or {}, Mapping):
        raise InputError(
            f'config must be a dict, such as {{"optimizer.lr": 0.05}}, not {options!r}'
        )
    return dict(flatten({str(key): _plain(str(key), v) for key, v in options.items()}, prefix))


def _plain(key: str, value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return {_plain(key, name): _plain(str(name), item) for name, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [_plain(key, item) for item in value]
    if isinstance(value, type) or (callable(value) and key.endswith("class_path")):
        return Reference.to(value)
    if callable(value):
        return {"class_path": Reference.to(value)}
    raise InputError(
        f"{key} must be plain data, a class or a function, not a {type(value).__name__}; "
        'write an object as {"class_path": ..., "init_args": {...}}'
    )
