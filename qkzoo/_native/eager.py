"""Tells whether a call may leave torch for a CPU kernel."""

import torch
from torch import Tensor


def is_recording() -> bool:
    """Whether torch is capturing a graph or transforming a function, so that only torch may run."""
    return bool(
        torch.compiler.is_compiling()
        or torch._C._is_tracing()
        or torch._C._are_functorch_transforms_active()
    )


def is_plain(x: Tensor) -> bool:
    """Whether x is an ordinary CPU tensor, and nothing is watching its operations."""
    return (
        not is_recording()
        and type(x) is Tensor
        and x.is_cpu
        and not torch._C._len_torch_dispatch_stack()
    )
