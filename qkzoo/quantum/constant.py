"""Tables that follow their user's device and precision."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from qkzoo._native.eager import is_recording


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
