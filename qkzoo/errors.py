"""What counts as a user's mistake, and how it is shown."""

import argparse
import json
import os
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

# An option in a message, and its value if one follows.
_OPTION = re.compile(
    r"(?<![\w'\"-])--(?P<key>[a-z_]+(?:\.\w+)*)"
    r"(?: (?P<value>-?\d+(?:\.\d+)?(?![\w/])|(?:null|true|false)\b|'[\[{].*?[\]}]'))?"
)
_ARGUMENTS = ("out", "resume", "workers", "metric", "controls", "init_from", "trust")
_CONSTANTS = {"null": "None", "true": "True", "false": "False"}


class InputError(ValueError):
    """A mistake in a user's options or data. Its one line names the way out.

    A message writes options as the command line does; ``python_wording`` rewrites them.
    """


def is_users(error: BaseException) -> bool:
    """Whether the cause is the user's or the machine's. A fault of ours keeps its traceback."""
    kinds = InputError, OSError, FloatingPointError, argparse.ArgumentError
    return isinstance(error, kinds) or is_out_of_memory(error)


def is_out_of_memory(error: BaseException) -> bool:
    return isinstance(error, MemoryError) or bool(_exhausted(error))


def one_line(error: BaseException) -> str:
    if cause := _exhausted(error):
        return f"{cause}; lower --data.batch_size, or the size of the inputs or of the model"
    return " ".join(str(error).split()) or type(error).__name__


def wants_tracebacks() -> bool:
    return bool(os.environ.get("QKZOO_DEBUG"))


@contextmanager
def checked_by_library(section: str) -> Iterator[None]:
    """Take another library's refusal of a section's options for what it is: the user's mistake."""
    try:
        yield
    except InputError:
        raise
    except ValueError as error:
        raise InputError(f"{section}: {error}") from error


@contextmanager
def python_wording() -> Iterator[None]:
    """Make errors name options as a caller in Python writes them."""
    try:
        yield
    except Exception as error:
        if is_users(error) and len(error.args) == 1:
            error.args = (as_python(str(error)),)
        raise


def as_python(message: str) -> str:
    """Rewrite ``--data.folds 3`` as ``config={"data.folds": 3}``, and ``--out`` as ``out``."""

    def rewrite(option: re.Match[str]) -> str:
        key, value = option["key"], option["value"]
        if key in ("resume", "controls"):
            return f"{key}=True"
        if key in _ARGUMENTS:
            return f"{key}={value}" if value else f"`{key}`"
        if value is None:
            return f'config["{key}"]'
        return f'config={{"{key}": {_CONSTANTS.get(value, value.strip(chr(39)))}}}'

    def trusted(options: re.Match[str]) -> str:
        return f"trust={json.dumps(options[0].split()[1::2])}"

    message = re.sub(r"--trust [\w.]+( --trust [\w.]+)*", trusted, message)
    return _OPTION.sub(rewrite, message.replace("`qkzoo compare`", "qkzoo.compare"))


@contextmanager
def warn_on_failure(consequence: str) -> Iterator[None]:
    """Turn an error into a warning, for work that must not cost a finished run its results."""
    try:
        yield
    except Exception as error:
        if wants_tracebacks():
            raise
        warnings.warn(f"{consequence} ({one_line(error)})", stacklevel=3)


def _exhausted(error: BaseException) -> str | None:
    """Return torch's words for memory that has run out, which on a CPU has no class of its own."""
    found = re.search(r"(can't allocate memory|CUDA out of memory\. ).*?(bytes|iB)", str(error))
    return found[0] if found and isinstance(error, RuntimeError) else None
