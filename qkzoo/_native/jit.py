"""Compiles CPU kernels with numba so that they live well beside torch."""

import hashlib
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path
from threading import Lock
from types import FunctionType
from typing import Any, cast

import numba
import torch
from numba.core import event

from qkzoo._native.kernel_cache import KernelCache

# Vectorised sums and fused multiply-adds, without numba's promise that NaN and inf never occur.
_FAST_MATH = {"reassoc", "contract", "nsz", "arcp"}
# What kernels use from outside their own folders.
_SHARED = (
    "_native/jit.py",
    "_native/simd.py",
    "_native/lanes.py",
    "quantum/circuit.py",
    "quantum/engines/simd.py",
    "quantum/engines/tiles.py",
    "kan/penalty.py",
)
_PROCESS = os.getpid()
_POOL = Lock()  # Without OpenMP, numba aborts when two Python threads use its pool at once.


def compiled(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    """Compile a serial function, callable from Python and from kernels, and cache it on disk."""
    # Without forceinline, a caller runs one build of its callee when freshly compiled and another
    # when loaded from the cache. They round differently, so a first run would differ from the rest.
    options |= {"nogil": True, "fastmath": _FAST_MATH, "error_model": "numpy", "forceinline": True}
    function.__qualname__ += f"_{_sources(Path(function.__code__.co_filename).parent)}"
    dispatcher = numba.njit(**options)(function)
    with suppress(RuntimeError):  # Neither the install nor the user's cache folder is writable.
        dispatcher._cache = KernelCache(function)  # as cache=True would, with numba's own class
    return cast(Callable[..., Any], dispatcher)


@cache
def _sources(folder: Path) -> str:
    """Digest the code that a kernel in ``folder`` can be built from.

    numba's cache only watches a kernel's own file, and would outlive an update to what it calls.
    """
    shared = (Path(__file__).parents[1] / name for name in _SHARED)
    content = b"".join(file.read_bytes() for file in (*sorted(folder.glob("*.py")), *shared))
    return hashlib.sha256(content).hexdigest()[:8]


def inlined(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a small function into the loops of its callers."""
    return compiled(function, inline="always")


class Kernel:
    """A function whose ``numba.prange`` loops use as many threads as torch does."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self.serial = compiled(function)

    @cached_property
    def _parallel(self) -> Callable[..., Any]:
        # numba's disk cache is keyed by name, not by options, so the twin needs a name of its own.
        source = self.function
        twin = FunctionType(source.__code__, source.__globals__, argdefs=source.__defaults__)
        twin.__qualname__ = f"{source.__qualname__}_parallel"
        return compiled(twin, parallel=True)

    def __call__(self, *args: Any) -> Any:
        """Run on torch's thread count. Call ``serial`` for work too small to share out."""
        threads = torch.get_num_threads()
        # OpenMP does not survive a fork, which is how DataLoader workers start.
        forked = os.getpid() != _PROCESS or torch.utils.data.get_worker_info() is not None
        if threads == 1 or forked or not _POOL.acquire(blocking=False):
            return self.serial(*args)
        try:
            _start_threads()
            numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))
            return self._parallel(*args)
        finally:
            _POOL.release()


@cache
def _start_threads() -> None:
    threads = torch.get_num_threads()
    numba.get_num_threads()
    torch.set_num_threads(threads)  # Both use one OpenMP runtime, whose count numba has just reset.


class _Notice(event.Listener):  # type: ignore[misc]
    """Explains the wait, once, when a kernel of qkzoo's is not in the cache."""

    given = False

    def on_start(self, compilation: Any) -> None:
        if not self.given and compilation.data["dispatcher"].__module__.startswith("qkzoo."):
            self.given = True
            print("qkzoo: compiling CPU kernels; later runs load them from disk", file=sys.stderr)

    def on_end(self, compilation: Any) -> None:
        pass


event.register("numba:compile", _Notice())
