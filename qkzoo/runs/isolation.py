"""Lends a fit the state that belongs to the whole process, and puts it back afterwards."""

import logging
import os
import random
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from threadpoolctl import ThreadpoolController

# The variables that Lightning and a fit set. Those of several devices must outlast each fit.
_VARIABLES = (
    *("PL_GLOBAL_SEED", "PL_SEED_WORKERS"),
    *("CUBLAS_WORKSPACE_CONFIG", "PYTORCH_NVML_BASED_CUDA_CHECK"),
)
_LOGGERS = ("lightning.pytorch", "lightning.fabric")
_one_at_a_time = threading.RLock()


def _renew_lock() -> None:
    global _one_at_a_time
    _one_at_a_time = threading.RLock()


if hasattr(os, "register_at_fork"):  # A thread that held the lock does not exist in the child.
    os.register_at_fork(after_in_child=_renew_lock)


@contextmanager
def isolated(threads: int | None = None) -> Iterator[None]:
    """Run quietly on so many threads, and leave random states and settings as they were.

    Fits in several threads take turns, since they would draw from one another's generators.
    """
    gpus = range(torch.cuda.device_count()) if torch.cuda.is_initialized() else []
    with _one_at_a_time, torch.random.fork_rng(gpus), ExitStack() as undo:
        undo.callback(torch.set_grad_enabled, torch.is_grad_enabled())
        undo.callback(random.setstate, random.getstate())
        undo.callback(np.random.set_state, np.random.get_state())  # noqa: NPY002
        for name in _VARIABLES:
            undo.callback(_set_variable, name, os.environ.get(name))
        for logger in map(logging.getLogger, _LOGGERS):
            undo.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.WARNING)
        undo.callback(setattr, torch.backends.cudnn, "benchmark", torch.backends.cudnn.benchmark)
        undo.callback(
            _set_determinism,
            torch.are_deterministic_algorithms_enabled(),
            torch.is_deterministic_algorithms_warn_only_enabled(),
        )
        if threads is not None:
            undo.callback(torch.set_num_threads, torch.get_num_threads())
            undo.enter_context(_thread_pools(len(sys.modules)).limit(limits=threads))
            torch.set_num_threads(threads)
        yield


@lru_cache(1)
def _thread_pools(imported_modules: int) -> Any:
    """Finding them takes milliseconds, so it is done again only after an import."""
    return ThreadpoolController()


def _set_variable(name: str, value: str | None) -> None:
    if value is None:
        os.environ.pop(name, None)
    else:
        os.environ[name] = value


def _set_determinism(enabled: bool, warn_only: bool) -> None:
    if (
        enabled or torch.are_deterministic_algorithms_enabled()
    ):  # The call imports torch's compiler.
        torch.use_deterministic_algorithms(enabled, warn_only=warn_only)
