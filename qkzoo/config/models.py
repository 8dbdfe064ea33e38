"""Tells what a user means by a model: a recipe, a file, a class, or a scikit-learn object."""

import re
from pathlib import Path
from typing import Any

from qkzoo.config.keys import Config
from qkzoo.errors import InputError
from qkzoo.references import resolve

GIVEN = "qkzoo.baselines.Given"


def is_import_path(name: str) -> bool:
    """Whether it is a name such as Forest, mine.Mine or mine.pipeline, and no recipe or file."""
    fits = re.fullmatch(r"[A-Z]\w*|(\w+\.)+(?!(yaml|yml|json|py)$)\w+", name)
    return bool(fits) and not Path(name).is_file()


def model_options(path: str) -> Config:
    """Return the options that choose the model of an import path."""
    try:
        found: Any = resolve(path) if "." in path else type
    except (ImportError, AttributeError) as error:
        raise InputError(
            f"the model {path} cannot be imported ({error}); "
            "run from the folder that holds it, or put that on PYTHONPATH"
        ) from error
    return {"model": path} if isinstance(found, type) else {"model": GIVEN, "model.path": path}
