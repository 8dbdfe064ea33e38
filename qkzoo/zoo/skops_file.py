"""Stores a fitted scikit-learn model with skops, which unlike pickle runs no code of a file's own.

A stored model names its classes and functions, and is loaded only if all of them are trusted.
"""

import re
import zipfile
from collections.abc import Sequence
from pkgutil import resolve_name
from typing import Any

from qkzoo.errors import InputError, one_line

# skops trusts scikit-learn's estimators by itself, but not all that they are made of.
_OWN_TYPES = re.compile(r"qkzoo\.baselines\.|sklearn\.(?!externals|datasets|.*test(s|ing)\b)")
_OWN_FUNCTIONS = re.compile(
    r"sklearn\.(feature_selection|metrics)\.|sklearn\.utils\.validation\.check_array$"
    r"|sklearn\.neighbors\._\w+\.newObj$"
)
# Imputers and column selectors name types of data. A partial can call only what is trusted.
_PLAIN_DATA = (
    *("numpy.dtype", "numpy.number", "numpy.integer", "numpy.floating", "builtins.object"),
    "functools.partial",
)
_PICKLES_ITSELF = "qkzoo.api.estimator.Estimator"


def dump_estimator(estimator: Any) -> bytes:
    """Return the file of a fitted model, once it is known to load again."""
    import skops.io

    try:
        file = skops.io.dumps(estimator, compression=zipfile.ZIP_DEFLATED, compresslevel=1)
        names = skops.io.get_untrusted_types(data=file)
        if _PICKLES_ITSELF in names:
            raise TypeError("it holds a qkzoo.Estimator, which only pickle can store there")
        if any(name.endswith("<lambda>") for name in names):
            raise TypeError("it holds a lambda; define that function at the top of a module")
        skops.io.loads(file, trusted=names)
    except Exception as error:  # Any library's model may be in it, and fail in its own way.
        raise InputError(f"skops cannot store this model: {one_line(error)}") from error
    return bytes(file)


def load_estimator(file: bytes, trust: Sequence[str]) -> Any:
    """Load a model, unless it names more than scikit-learn, qkzoo and the modules in ``trust``."""
    import skops.io

    try:
        names = skops.io.get_untrusted_types(data=file)
        if not (foreign := [name for name in names if not _is_trusted(name, trust)]):
            return skops.io.loads(file, trusted=names)
    except ImportError as error:
        raise InputError(
            f"the checkpoint needs a module that cannot be imported ({error}); install it, "
            "run from the folder that holds it, or put that on PYTHONPATH"
        ) from error
    except Exception as error:
        raise InputError(
            f"the checkpoint's model cannot be loaded ({one_line(error)}); "
            "it needs the versions of scikit-learn and of your own code that trained it"
        ) from error
    modules = sorted({name.rpartition(".")[0] for name in foreign})
    options = " ".join(f"--trust {module}" for module in modules)
    raise InputError(
        f"the checkpoint names {', '.join(foreign)}, beyond scikit-learn's and qkzoo's own types; "
        f"if you trust that code, allow it with {options}"
    )


def _is_trusted(name: str, trust: Sequence[str]) -> bool:
    if name in _PLAIN_DATA or any(f"{name}.".startswith(f"{module}.") for module in trust):
        return True
    if not _OWN_TYPES.match(name):
        return False
    # A module's attributes include whatever it has imported, so ask where it was defined.
    found = resolve_name(name)
    home = f"{found.__module__}.{found.__name__}"
    return bool((_OWN_TYPES if isinstance(found, type) else _OWN_FUNCTIONS).match(home))
