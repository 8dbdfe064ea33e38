"""Tables that follow their user's device and precision."""

from typing import Any

import numpy as np
import torch
from torch import Tensor


def is_recording() -> bool:
    """Whether torch is capturing a graph or transforming a function, so that only torch may run."""
    return bool(
        torch.compiler.is_compiling()
        or torch.jit.is_tracing()  # type: ignore[attr-defined, no-untyped-call]
        or torch._C._are_functorch_transforms_active()
    )


class Constant:
    """An array that is copied to each device once. Integers become indices."""

    def __init__(self, array: Any) -> None:
        self.array = np.array(array, order="C")
        self._copies: dict[tuple[torch.device, torch.dtype], Tensor] = {}

    def like(self, tensor: Tensor) -> Tensor:
        dtype = tensor.dtype if self.array.dtype.kind == "f" else torch.int64
        key = (tensor.device, dtype)
        if key not in self._copies:
            if is_recording():  # the copy would be a placeholder, of no use afterwards
                return torch.tensor(self.array, dtype=dtype, device=tensor.device)
            with torch.inference_mode(False):
                self._copies[key] = torch.as_tensor(self.array, dtype=dtype, device=tensor.device)
        return self._copies[key]
