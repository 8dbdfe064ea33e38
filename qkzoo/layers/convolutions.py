"""The plain convolutional front of the CNN, CKAN and CNN-KAN."""

from collections.abc import Callable, Sequence

from torch import Tensor, nn
from torch.nn import functional

from qkzoo.errors import InputError
from qkzoo.layers.backbones.layers import StackedConv, StackedMaxPool, StackedNorm


class Convolutions(nn.Sequential):
    """Blocks of a padded 3x3 convolution, BatchNorm, an activation, 2x2 max-pooling and dropout.

    They run on the stacked backbones' CPU kernels. A side of one pixel is pooled no further.

    Args:
        input_shape: (C, H, W) of one image.
        channels: Each block's output channels.
        activation: Makes the activation's module.
        norm: Whether the blocks have BatchNorm.
        dropout: The share of values dropped after each block.
        whole_maps: Whether dropout takes whole channels.

    Attributes:
        output_shape: (C, H, W) of the last maps.
    """

    def __init__(
        self,
        input_shape: Sequence[int],
        channels: Sequence[int],
        activation: Callable[[], nn.Module] = nn.ReLU,
        norm: bool = True,
        dropout: float = 0.0,
        whole_maps: bool = False,
    ) -> None:
        if not channels or min(channels) < 1:
            raise InputError(f"channels must list positive widths, as [32, 64], not {channels}")
        if not 0 <= dropout < 1:
            raise InputError(f"dropout must be at least 0 and below 1, not {dropout}")
        inputs, height, width = input_shape
        blocks = []
        for outputs in channels:
            window = min(2, height), min(2, width)
            convolution = StackedConv([nn.Conv2d(inputs, outputs, 3, padding=1)])
            act = StackedNorm([nn.BatchNorm2d(outputs)], activation()) if norm else activation()
            drop = nn.Dropout2d(dropout) if whole_maps else nn.Dropout(dropout)
            blocks.append(
                nn.Sequential(convolution, act, StackedMaxPool(nn.MaxPool2d(window)), drop)
            )
            inputs, height, width = outputs, height // window[0], width // window[1]
        super().__init__(*blocks)
        self.output_shape = inputs, height, width


class FeatureNorm(nn.BatchNorm1d):
    """BatchNorm that meets a training batch of one sample with its running statistics."""

    def forward(self, x: Tensor) -> Tensor:
        if self.training and len(x) == 1:
            statistics = self.running_mean, self.running_var
            return functional.batch_norm(x, *statistics, self.weight, self.bias, eps=self.eps)
        return super().forward(x)
