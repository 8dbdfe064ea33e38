"""How an error is shown to a user."""

import os


def one_line(error: BaseException) -> str:
    return " ".join(str(error).split()) or type(error).__name__


def wants_tracebacks() -> bool:
    return bool(os.environ.get("QKZOO_DEBUG"))
