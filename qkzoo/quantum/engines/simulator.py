"""Runs a simulator as its kernel or as torch operations."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
import torch
from torch import Tensor

from qkzoo._native.eager import is_recording
from qkzoo._native.torch_internals import is_batched_gradient
from qkzoo._native.vector import LANES
from qkzoo.quantum.circuit import Array
from qkzoo.quantum.engines.tiles import Launch
from qkzoo.quantum.memory import in_chunks, require_memory

_THREAD_NANOSECONDS = 50_000  # less work than this is not worth waking a thread for


class Simulator(ABC):
    """Maps values (B, batched), (shared,) and a prepared state (B, entries) to (B, outputs)."""

    outputs: int
    cost: float  # rough nanoseconds a sample, forward and backward

    @abstractmethod
    def is_wide(self, samples: int) -> bool:
        """Whether the lanes should hold entries of one sample, rather than eight samples."""

    @abstractmethod
    def run_kernel(self, launch: Launch, kept: Array | None, keep: bool) -> Array | None:
        """Run the kernel. With ``keep``, what it returns comes back as ``kept``, going backward."""

    @abstractmethod
    def in_torch(self, batched: Tensor, shared: Tensor, start: Tensor) -> Tensor:
        """Compute the same in real torch operations."""

    @abstractmethod
    def torch_entries(self) -> float:
        """How many numbers autograd holds for each sample of ``in_torch``."""

    def __call__(self, batched: Tensor, shared: Tensor, start: Tensor, portable: bool) -> Tensor:
        if not portable:
            result: Tensor = _OnKernel.apply(self, torch.is_grad_enabled(), batched, shared, start)
            return result
        if is_recording():
            return self.in_torch(batched, shared, start)
        entries = self.torch_entries()
        if torch.is_grad_enabled():
            needed = entries * shared.element_size()
            require_memory(needed, shared.device, "training this circuit in torch operations")
        return in_chunks(self.in_torch, entries, batched, shared, start)

    def prepare_launch(self, arrays: list[Array], outputs: Array, backward: bool) -> Launch:
        batched, shared, start = arrays
        samples, dtype = len(batched), shared.dtype
        worth = 1 + int(samples * self.cost / _THREAD_NANOSECONDS)
        workers = min(torch.get_num_threads(), worth)
        rows = samples * backward
        return Launch(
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


class _OnKernel(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, simulator: Simulator, training: bool, *inputs: Tensor) -> Tensor:
        arrays = [tensor.detach().contiguous().numpy() for tensor in inputs]
        outputs = np.zeros((len(arrays[0]), simulator.outputs))
        keep = training and any(ctx.needs_input_grad)
        kept = simulator.run_kernel(simulator.prepare_launch(arrays, outputs, False), None, keep)
        ctx.simulator = simulator
        ctx.save_for_backward(*inputs, None if kept is None else torch.from_numpy(kept))
        return torch.from_numpy(outputs.astype(arrays[0].dtype, copy=False))

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        *inputs, kept = ctx.saved_tensors
        if torch.is_grad_enabled() or is_batched_gradient(gradient):
            # Higher derivatives and batched Jacobians need a backward pass that torch can see into.
            _, pull_back, *_ = torch.func.vjp(ctx.simulator.in_torch, *inputs)
            return None, None, *pull_back(gradient)
        arrays = [tensor.detach().contiguous().numpy() for tensor in inputs]
        launch = ctx.simulator.prepare_launch(
            arrays, np.array(gradient.numpy(), float, order="C"), True
        )
        ctx.simulator.run_kernel(launch, None if kept is None else kept.numpy(), False)
        gradients = launch.d_batched, launch.d_shared.sum(0), launch.d_start
        return None, None, *map(torch.from_numpy, gradients)


def count_tiles(launch: Launch) -> int:
    return -(-len(launch.outputs) // LANES) if launch.step else len(launch.outputs)


def aligned(rows: int, entries: int, dtype: Any) -> Array:
    """Return uninitialised memory that starts on a cache line. numpy asks for huge pages."""
    memory = np.empty(rows * entries + 16, dtype)
    first = -torch.from_numpy(memory).data_ptr() % 64 // memory.itemsize
    return memory[first : first + rows * entries].reshape(rows, entries)
