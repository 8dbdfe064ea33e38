"""The classical models of the LFW comparison: a CNN, and convolutions under a KAN."""

import math
from collections.abc import Sequence
from typing import Literal

from torch import Tensor, nn

from qkzoo.errors import InputError
from qkzoo.kan import KAN
from qkzoo.layers.convolutions import Convolutions
from qkzoo.layers.heads import kan_or_mlp
from qkzoo.layers.preprocessing import Standardize
from qkzoo.layers.variational import Twins
from qkzoo.zoo.classifier import Classifier

Head = Literal["kan", "mlp"]
MAX_FLAT = 2**19  # values in the last maps; a head on so many has about 100 million parameters


class CNN(Classifier):
    """Convolutions with BatchNorm, ReLU, pooling and dropout, then two linear layers.

    Args:
        channels: Each block's output channels.
        hidden: The width of the hidden linear layer.
        dropout: The share of values dropped after each block.
    """

    def __init__(
        self,
        input_shape: Sequence[int],
        num_classes: int,
        channels: Sequence[int] = (32, 64, 128),
        hidden: int = 128,
        dropout: float = 0.25,
    ) -> None:
        super().__init__(input_shape, num_classes)
        if hidden < 1:
            raise InputError(f"hidden must be at least 1, not {hidden}")
        shape = self.image_shape()
        self.standardize = Standardize((shape[0], 1, 1))
        self.convolutions = Convolutions(shape, channels, dropout=dropout)
        self.head = nn.Sequential(
            nn.Linear(_flat_size(self.convolutions), hidden),
            nn.ReLU(),
            nn.Linear(hidden, num_classes),
        )

    def forward(self, images: Tensor) -> Tensor:
        logits: Tensor = self.head(self.convolutions(self.standardize(images)).flatten(1))
        return logits


class CKAN(Classifier):
    """Convolutions with SELU and pooling, then a KAN on the flattened maps.

    Unlike in the paper, tanh brings the maps into the splines' grid, [-1, 1].

    Args:
        channels: Each block's output channels.
        hidden: The KAN's hidden widths.
        grid: The number of cells of each spline.
        head: kan, or mlp for an MLP of about as many parameters.
        norm: Whether the blocks have BatchNorm.
        dropout: The share of values dropped after each block.
    """

    def __init__(
        self,
        input_shape: Sequence[int],
        num_classes: int,
        channels: Sequence[int] = (32, 64),
        hidden: Sequence[int] = (32,),
        grid: int = 5,
        head: Head = "kan",
        norm: bool = False,
        dropout: float = 0.0,
    ) -> None:
        super().__init__(input_shape, num_classes)
        shape = self.image_shape()
        self.standardize = Standardize((shape[0], 1, 1))
        self.convolutions = Convolutions(shape, channels, nn.SELU, norm, dropout)
        features = _flat_size(self.convolutions)
        self.head = build_head(head, features, hidden, num_classes, grid)

    def features(self, images: Tensor) -> Tensor:
        """Return what the head takes, (B, features), in [-1, 1]."""
        maps: Tensor = self.convolutions(self.standardize(images))
        return maps.flatten(1).tanh()

    def forward(self, images: Tensor) -> Tensor:
        logits: Tensor = self.head(self.features(images))
        return logits

    def twins(self) -> Twins:
        return {"MLP for KAN": {"head": "mlp"}} if isinstance(self.head, KAN) else {}


def build_head(
    head: Head, inputs: int, hidden: Sequence[int], outputs: int, grid: int
) -> nn.Module:
    """Return a cubic KAN on [-1, 1], or the MLP that has about as many parameters."""
    if head not in ("kan", "mlp"):
        raise InputError(f"head must be kan or mlp, not {head!r}")
    if min(hidden, default=1) < 1:
        raise InputError(f"hidden must list positive widths, as [32], not {hidden}")
    return kan_or_mlp([inputs, *hidden, outputs], grid, (-1.0, 1.0), splines=head == "kan")


def _flat_size(convolutions: Convolutions) -> int:
    if (size := math.prod(convolutions.output_shape)) > MAX_FLAT:
        raise InputError(
            f"images this large leave {size:,} values for the head, and the limit is {MAX_FLAT:,}; "
            "lower --data.size, add entries to --model.channels, or use CNNKAN, which pools"
        )
    return size
