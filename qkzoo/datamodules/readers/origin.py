"""Tells a library's refusal of a file, which is the user's to fix, from a fault of ours."""

from traceback import walk_tb


def raised_within(error: BaseException, *libraries: str) -> bool:
    """Whether the error came out of a call into one of these packages."""
    for frame, _ in walk_tb(error.__traceback__):
        # A frame of Cython's may have no globals, but then its function's name is the full one.
        name = frame.f_globals.get("__name__", frame.f_code.co_name)
        if name.partition(".")[0] in libraries:
            return True
    return False
