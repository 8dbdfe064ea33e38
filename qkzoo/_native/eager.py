"""Tells whether a call may leave torch for a CPU kernel."""

import torch
from torch import Tensor

from qkzoo._native.torch_internals import (
    are_transforms_active,
    count_dispatch_modes,
    is_jit_tracing,
)


def is_recording() -> bool:
    """Whether torch is capturing a graph or transforming a function, so that only torch may run."""
    return bool(torch.compiler.is_compiling() or is_jit_tracing() or are_transforms_active())


def is_plain(x: Tensor) -> bool:
    """Whether x is an ordinary CPU tensor, and nothing is watching its operations."""
    return not is_recording() and type(x) is Tensor and x.is_cpu and not count_dispatch_modes()
