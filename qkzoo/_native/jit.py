"""Compiles CPU kernels with numba so that they live well beside torch."""

import logging
import os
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
from qkzoo._native.sources import digest_sources

_log = logging.getLogger(__name__)

# Vectorised sums and fused multiply-adds, without numba's promise that NaN and inf never occur.
_FAST_MATH = {"reassoc", "contract", "nsz", "arcp"}
_PROCESS = os.getpid()
_POOL = Lock()  # Without OpenMP, numba aborts when two Python threads use its pool at once.


def compiled(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    """Compile a serial function, callable from Python and from kernels, and cache it on disk."""
    # Without forceinline, a caller runs one build of its callee when freshly compiled and another
    # when loaded from the cache. They round differently, so a first run would differ from the rest.
    options |= {"nogil": True, "fastmath": _FAST_MATH, "error_model": "numpy", "forceinline": True}
    sources = digest_sources(function.__module__, Path(function.__code__.co_filename))
    function.__qualname__ += f"_{sources}"
    dispatcher = numba.njit(**options)(function)
    with suppress(RuntimeError):  # Neither the install nor the user's cache folder is writable.
        dispatcher._cache = KernelCache(function)  # as cache=True would, with numba's own class
    return cast(Callable[..., Any], dispatcher)


def inlined(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a small function into the loops of its callers."""
    return compiled(function, inline="always")


def stage(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a part of a kernel that allocates nothing, and so counts no references."""
    return compiled(function, _nrt=False, no_cfunc_wrapper=True)


def routine(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a stage that Python never calls. LLVM inlines it many times faster than numba."""
    return compiled(function, _nrt=False, no_cpython_wrapper=True, no_cfunc_wrapper=True)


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
            return self._on_threads(threads, args)
        finally:
            _POOL.release()

    def _on_threads(self, threads: int, args: tuple[Any, ...]) -> Any:
        """Run in parallel, and give the caller's own numba code its thread count back."""
        _start_threads()
        before = numba.get_num_threads()
        numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))
        try:
            return self._parallel(*args)
        finally:
            numba.set_num_threads(before)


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
            _log.info("Compiling CPU kernels; later runs load them from disk")

    def on_end(self, compilation: Any) -> None:
        pass


event.register("numba:compile", _Notice())
