"""The ``qkzoo`` command. It imports nothing heavy until a subcommand is chosen."""

import argparse
import atexit
import gc
import logging
import os
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pkgutil import resolve_name
from typing import Any

from qkzoo import __version__
from qkzoo.configs import recipes, summary, sweeps
from qkzoo.errors import is_users, one_line, wants_tracebacks

# Each is the module of its name in qkzoo.commands.
COMMANDS = {
    "fit": "train one model, then score its best epoch on validation and test",
    "cv": "cross-validate one model",
    "compare": "train several models on the same folds, and test which is better",
    "report": "build the report of finished runs",
    "sweep": "search over options, from a W&B sweep file",
    "validate": "score a checkpoint on its validation part",
    "test": "score a checkpoint on its test part",
    "predict": "classify new inputs with a checkpoint",
    "explain": "draw a checkpoint's splines, circuits, components and worst errors",
    "export": "write a checkpoint as ONNX, LiteRT or OpenQASM, and check the file",
    "profile": "measure a checkpoint's size, latency and memory",
}


def main(args: Sequence[str] | None = None) -> int:
    """Run a command line, by default the process's, and return its exit status."""
    is_process = args is None
    args = sys.argv[1:] if args is None else args
    parser = argparse.ArgumentParser(
        "qkzoo",
        description="Does a quantum or KAN model help on my data?",
        epilog="`qkzoo COMMAND --help` lists a command's options.",
    )
    parser.add_argument("--version", action="version", version=f"qkzoo {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, purpose in {"list": "show the shipped recipes and sweeps", **COMMANDS}.items():
        commands.add_parser(name, help=purpose)
    command = parser.parse_args(args[:1] if args and args[0] in COMMANDS else args).command
    if command == "list":
        files = recipes() | {f"sweeps/{name}": path for name, path in sweeps().items()}
        width = max(map(len, files))
        print("\n".join(f"{name:{width}}  {summary(path)}" for name, path in files.items()))
        return 0
    if "" not in sys.path:
        sys.path.append("")  # so that class_path finds a user's own file in the working folder
    try:
        with _gc_frozen() if is_process else nullcontext():
            run = resolve_name(f"qkzoo.commands.{command}:run")
        if is_process and not wants_tracebacks():  # Lightning has just set a format of its own.
            warnings.formatwarning = _warning_line
        with _notices_shown():
            run(args[1:])
    except Exception as error:
        if wants_tracebacks() or not is_users(error):
            raise
        print(f"qkzoo: error: {one_line(error)}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        resumable = command in ("fit", "cv", "compare", "sweep")
        hint = "; to go on, repeat the command with --resume and its --out" * resumable
        print(f"qkzoo: interrupted{hint}", file=sys.stderr)
        return 130
    return 0


@contextmanager
def _gc_frozen() -> Iterator[None]:
    """Hide imports from the garbage collector, which would take seconds over them and at exit."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
        atexit.register(gc.freeze)


@contextmanager
def _notices_shown() -> Iterator[None]:
    """Print what the library notes on its way, such as the data that it has read."""
    logger, handler = logging.getLogger("qkzoo"), logging.StreamHandler(sys.stderr)
    handler.addFilter(lambda _: os.environ.get("RANK", os.environ.get("LOCAL_RANK", "0")) == "0")
    level, logger.propagate = logger.level, False
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
        logger.propagate = True


def _warning_line(message: Warning | str, *place: Any, **source: Any) -> str:
    return f"qkzoo: warning: {message}\n"
