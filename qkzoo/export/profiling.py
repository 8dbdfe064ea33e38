"""Measures the time and the memory of a model's forward pass."""

import os
import statistics
import time
import tracemalloc
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate

import torch
from torch import nn
from torch.autograd.profiler import profile

from qkzoo.layers.backbones.memory import release

BATCHES = (1, 4, 16, 32)
SIDES = (96, 128, 224)


@dataclass(frozen=True)
class Cost:
    """One forward pass of a batch."""

    shape: tuple[int, ...]  # of a sample
    batch: int
    seconds: float
    peak_bytes: int  # beside the model and its input


def median_seconds(call: Callable[[], object], seconds: float = 0.2) -> float:
    """Time a call that is warm already, at least three times and for about ``seconds``."""
    times: list[float] = []
    end = time.perf_counter() + seconds
    while len(times) < 3 or time.perf_counter() < end:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def peak_bytes(call: Callable[[], object]) -> int:
    """Add the most that torch holds during a call to the most that NumPy and numba do."""
    os.environ.setdefault("KINETO_LOG_LEVEL", "6")  # or torch's profiler logs each start and stop
    release()  # Recycled memory would not be seen.
    with profile(profile_memory=True) as recording:
        tracemalloc.start()
        try:
            call()
            _, arrays = tracemalloc.get_traced_memory()
        finally:
            tracemalloc.stop()
    assert recording.kineto_results is not None
    events = [e for e in recording.kineto_results.events() if e.name() == "[memory]"]
    changes = (event.nbytes() for event in sorted(events, key=lambda event: event.start_ns()))
    return arrays + int(max(accumulate(changes, initial=0)))


@torch.no_grad()
def allowed_shapes(
    model: nn.Module, input_shape: tuple[int, ...], sides: Sequence[int] = SIDES
) -> list[tuple[int, ...]]:
    """Return the model's own shape, and then those of the square images that it also takes."""
    shapes = [input_shape]
    for side in sides if len(input_shape) == 3 else ():
        if (shape := (input_shape[0], side, side)) in shapes:
            continue
        try:
            model(_random(model, 1, shape))
        except (RuntimeError, ValueError, AssertionError):  # timm's transformers assert
            continue
        shapes.append(shape)
    return shapes


@torch.no_grad()
def measure_costs(
    model: nn.Module,
    shape: tuple[int, ...],
    batches: Sequence[int] = BATCHES,
    seconds: float = 0.2,
) -> Iterator[Cost]:
    """Run a model that is in eval mode and on the CPU on random batches of each size."""
    for batch in batches:
        call = partial(model, _random(model, batch, shape))
        call()  # compiles the kernels and the circuits
        yield Cost(shape, batch, median_seconds(call, seconds), peak_bytes(call))


def _random(model: nn.Module, batch: int, shape: tuple[int, ...]) -> torch.Tensor:
    dtype = next(model.parameters(), torch.empty(0)).dtype
    return torch.rand(batch, *shape, dtype=dtype, generator=torch.Generator().manual_seed(0))
