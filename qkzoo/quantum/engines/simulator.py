"""Runs a simulator as its kernel or as torch operations, within the machine's memory."""

import os
from abc import ABC, abstractmethod
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from qkzoo.quantum.circuit import Array
from qkzoo.quantum.constant import is_recording
from qkzoo.quantum.engines.simd import LANES
from qkzoo.quantum.engines.tiles import Batch

CPU = torch.device("cpu")
CHUNK_BYTES = 2**29  # what one call may hold for its backward pass, before it recomputes instead
_THREAD_NANOSECONDS = 50_000  # less work than this is not worth waking a thread for


class Simulator(ABC):
    """Maps values (B, batched), (shared,) and a prepared state (B, entries) to (B, outputs)."""

    outputs: int
    cost: float  # rough nanoseconds a sample, forward and backward

    @abstractmethod
    def is_wide(self, samples: int) -> bool:
        """Whether the lanes should hold entries of one sample, rather than eight samples."""

    @abstractmethod
    def launch(self, batch: Batch, kept: Array | None, keep: bool) -> Array | None:
        """Run the kernel. With ``keep``, what it returns comes back as ``kept``, going backward."""

    @abstractmethod
    def in_torch(self, batched: Tensor, shared: Tensor, start: Tensor) -> Tensor:
        """Compute the same in real torch operations."""

    @abstractmethod
    def torch_entries(self) -> float:
        """How many numbers autograd holds for each sample of ``in_torch``."""

    def __call__(self, batched: Tensor, shared: Tensor, start: Tensor, portable: bool) -> Tensor:
        if not portable:
            result: Tensor = _Launch.apply(self, torch.is_grad_enabled(), batched, shared, start)
            return result
        if is_recording():
            return self.in_torch(batched, shared, start)
        needed = self.torch_entries() * shared.element_size()
        if torch.is_grad_enabled():
            require_memory(needed, shared.device, "training this circuit in torch operations")
        size = max(1, int(CHUNK_BYTES // needed))
        if len(batched) <= size:
            return self.in_torch(batched, shared, start)
        chunks = zip(batched.split(size), start.split(size), strict=True)
        return torch.cat(
            [checkpoint(self.in_torch, b, shared, s, use_reentrant=False) for b, s in chunks]
        )

    def batch(self, arrays: list[Array], outputs: Array, backward: bool) -> Batch:
        batched, shared, start = arrays
        samples, dtype = len(batched), shared.dtype
        worth = 1 + int(samples * self.cost / _THREAD_NANOSECONDS)
        workers = min(torch.get_num_threads(), worth)
        rows = samples * backward
        return Batch(
            batched,
            shared,
            start,
            outputs,
            np.zeros((rows, batched.shape[1]), dtype),
            np.zeros((workers, len(shared)), dtype),
            np.zeros((rows, start.shape[1]), dtype),
            0 if self.is_wide(samples) else 1,
            workers,
            backward,
        )


class _Launch(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, simulator: Simulator, training: bool, *inputs: Tensor) -> Tensor:
        arrays = [tensor.detach().contiguous().numpy() for tensor in inputs]
        outputs = np.zeros((len(arrays[0]), simulator.outputs))
        keep = training and any(ctx.needs_input_grad)
        kept = simulator.launch(simulator.batch(arrays, outputs, False), None, keep)
        ctx.simulator = simulator
        ctx.save_for_backward(*inputs, None if kept is None else torch.from_numpy(kept))
        return torch.from_numpy(outputs.astype(arrays[0].dtype, copy=False))

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        *inputs, kept = ctx.saved_tensors
        if torch.is_grad_enabled() or torch._C._functorch.is_legacy_batchedtensor(gradient):
            # Higher derivatives and batched Jacobians need a backward pass that torch can see into.
            _, pull_back, *_ = torch.func.vjp(ctx.simulator.in_torch, *inputs)
            return None, None, *pull_back(gradient)
        arrays = [tensor.detach().contiguous().numpy() for tensor in inputs]
        batch = ctx.simulator.batch(arrays, np.array(gradient.numpy(), float, order="C"), True)
        ctx.simulator.launch(batch, None if kept is None else kept.numpy(), False)
        gradients = batch.d_batched, batch.d_shared.sum(0), batch.d_start
        return None, None, *map(torch.from_numpy, gradients)


def count_tiles(batch: Batch) -> int:
    return -(-len(batch.outputs) // LANES) if batch.step else len(batch.outputs)


def aligned(rows: int, entries: int, dtype: Any) -> Array:
    """Return uninitialised memory that starts on a cache line. numpy asks for huge pages."""
    memory = np.empty(rows * entries + 16, dtype)
    first = -memory.__array_interface__["data"][0] % 64 // memory.itemsize
    return memory[first : first + rows * entries].reshape(rows, entries)


def affordable(workers: int, each: float) -> int:
    """Return how many workers fit in memory at ``each`` bytes, and refuse if none does."""
    if workers * each < CHUNK_BYTES:
        return workers
    require_memory(each, CPU, "this circuit")
    return max(1, min(workers, int(memory_of(CPU) / 2 // each)))


def fits(needed: float, device: torch.device) -> bool:
    return needed <= 0.8 * memory_of(device)


def require_memory(needed: float, device: torch.device, what: str) -> None:
    if not fits(needed, device):
        raise MemoryError(
            f"{what} needs about {needed / 2**30:.3g} GiB, and {device} has "
            f"{memory_of(device) / 2**30:.3g} GiB; entangle fewer wires at once"
        )


@cache
def memory_of(device: torch.device) -> int:
    if device.type == "cuda":
        return int(torch.cuda.get_device_properties(device).total_memory)
    if "SC_PHYS_PAGES" not in getattr(os, "sysconf_names", ()):  # Windows
        return 2**34
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
