"""How an error is shown to a user."""

import argparse
import os
import re


def is_users(error: BaseException) -> bool:
    """Whether bad input raises this. Anything else is a fault of ours, and keeps its traceback."""
    kinds = ValueError, OSError, FloatingPointError, MemoryError, argparse.ArgumentError
    return isinstance(error, kinds) or bool(_exhausted(error))


def one_line(error: BaseException) -> str:
    if cause := _exhausted(error):
        return f"{cause}; lower --data.batch_size, or the size of the inputs or of the model"
    return " ".join(str(error).split()) or type(error).__name__


def wants_tracebacks() -> bool:
    return bool(os.environ.get("QKZOO_DEBUG"))


def _exhausted(error: BaseException) -> str | None:
    """Return torch's words for memory that has run out, which on a CPU has no class of its own."""
    found = re.search(r"(can't allocate memory|CUDA out of memory\. ).*?(bytes|iB)", str(error))
    return found[0] if found and isinstance(error, RuntimeError) else None
