"""Keeps a call within the machine's memory: by chunks where it can, else by an early refusal."""

import os
from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from qkzoo._native.eager import is_recording

CPU = torch.device("cpu")
CHUNK_BYTES = 2**29  # what one call may hold for its backward pass, before it recomputes instead
_USABLE = 0.8  # of a device's memory


def states(qubits: int) -> float:
    """Return 2^qubits, short of where estimates that are made from it would overflow."""
    return 2.0 ** min(qubits, 500)


def chunk_size(each: float) -> int:
    """Return how many things of ``each`` bytes one call may hold, which may be none."""
    return int(CHUNK_BYTES // max(each, 1))


def in_chunks(
    function: Callable[[Tensor, Tensor, Tensor], Tensor],
    each: float,
    batched: Tensor,
    shared: Tensor,
    start: Tensor,
) -> Tensor:
    """Call an engine that holds ``each`` numbers a sample. Large batches are recomputed."""
    size = max(1, chunk_size(each * shared.element_size()))
    if is_recording() or len(batched) <= size:
        return function(batched, shared, start)
    chunks = zip(batched.split(size), start.split(size), strict=True)
    return torch.cat([checkpoint(function, b, shared, s, use_reentrant=False) for b, s in chunks])


def affordable(workers: int, each: float) -> int:
    """Return how many workers fit in memory at ``each`` bytes, and refuse if none does."""
    if workers <= chunk_size(each):
        return workers
    require_memory(each, CPU, "this circuit")
    return max(1, min(workers, int(memory_of(CPU) / 2 // each)))


def fits(needed: float, device: torch.device) -> bool:
    return needed <= _USABLE * memory_of(device)


def require_memory(
    needed: float, device: torch.device, what: str, way_out: str = "entangle fewer wires at once"
) -> None:
    if not fits(needed, device):
        raise MemoryError(
            f"{what} needs about {needed / 2**30:.3g} GiB, and {device} can spare "
            f"{_USABLE * memory_of(device) / 2**30:.3g} GiB; {way_out}"
        )


@cache
def memory_of(device: torch.device) -> int:
    if device.type == "cuda":
        return int(torch.cuda.get_device_properties(device).total_memory)
    if "SC_PHYS_PAGES" not in getattr(os, "sysconf_names", ()):  # Windows
        return 2**34
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
