"""Turns samples of any shape into the vector that a circuit takes."""

import math
from collections.abc import Sequence
from typing import Literal

from torch import Tensor, nn

from qkzoo.layers.preprocessing.components import Components, Rescale

Scaling = Literal["angles", "unit", "amplitudes", "none"]

_LEAST_AMPLITUDE = 1e-6  # A vector of zeros has no direction.


class CircuitInputs(nn.Module):
    """Maps samples to (B, length): fewer features are padded, and more are reduced by PCA.

    Args:
        input_shape: One sample's shape.
        length: The number of inputs that the circuit takes.
        scaling: angles maps each training range onto [0, pi], and unit onto [0, 1]. amplitudes
            then gives each sample norm 1. none changes no value, and so cannot reduce.

    Attributes:
        components: The number of principal components, or None if the features are kept.
    """

    def __init__(self, input_shape: Sequence[int], length: int, scaling: Scaling) -> None:
        super().__init__()
        features = math.prod(input_shape)
        top = math.pi if scaling == "angles" else 1.0
        self.components = length if features > length else None
        self.padding = max(length - features, 0)
        self.amplitudes = scaling == "amplitudes"
        self.scale = nn.Sequential(nn.Flatten())
        if self.components:
            self.scale = nn.Sequential(Components(input_shape, length, top))
        elif scaling != "none":
            self.scale.append(Rescale(features, top))

    def forward(self, inputs: Tensor) -> Tensor:
        values = self.scale(inputs)
        if not self.amplitudes:
            return nn.functional.pad(values, (0, self.padding))
        # A state forgets a vector's sign, which is why these values are not centred. It forgets
        # the length too, unless there is room for a constant to compare it with.
        values = values + _LEAST_AMPLITUDE
        if self.padding:
            values = nn.functional.pad(values, (0, 1), value=1.0)
            values = nn.functional.pad(values, (0, self.padding - 1))
        return nn.functional.normalize(values)
