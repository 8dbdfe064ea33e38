"""CNN-KAN: a small convolutional extractor under a KAN, for visual wake words."""

from collections.abc import Sequence

from torch import Tensor, nn

from qkzoo.errors import InputError
from qkzoo.kan import KAN, Penalty
from qkzoo.layers.convolutions import Convolutions, FeatureNorm
from qkzoo.layers.preprocessing import Standardize
from qkzoo.layers.variational import Twins
from qkzoo.zoo.classifier import Classifier
from qkzoo.zoo.cnn import Head, build_head

POOLED = 4  # the side of the maps that the linear layer takes


class CNNKAN(Classifier):
    """Three convolutions and a linear layer, 43,976 parameters on colour images, then a KAN.

    The paper's ReLU features leave the splines' grid, [-1, 1], and never use its negative half.
    Here 2 tanh(x) - 1 spreads them over it. As in the authors' code, the KAN gives the logits.

    Args:
        channels: Each block's output channels.
        num_features: The number of features that the extractor gives the head.
        hidden: The KAN's hidden widths.
        grid: The number of cells of each spline.
        head: kan, or mlp for an MLP of about as many parameters.
        dropout: The share of channels dropped after each block, and of the features.
        l1: The weight of the L1 penalty on the KAN's edge activations.
    """

    def __init__(
        self,
        input_shape: Sequence[int],
        num_classes: int,
        channels: Sequence[int] = (16, 24, 32),
        num_features: int = 64,
        hidden: Sequence[int] = (24, 16, 8),
        grid: int = 5,
        head: Head = "kan",
        dropout: float = 0.05,
        l1: float = 1e-5,
    ) -> None:
        super().__init__(input_shape, num_classes)
        if num_features < 1:
            raise InputError(f"num_features must be at least 1, not {num_features}")
        shape = self.image_shape()
        self.standardize = Standardize((shape[0], 1, 1))
        self.convolutions = Convolutions(shape, channels, dropout=dropout, whole_maps=True)
        self.projection = nn.Sequential(
            nn.AdaptiveAvgPool2d(POOLED),
            nn.Flatten(),
            nn.Linear(channels[-1] * POOLED**2, num_features),
            FeatureNorm(num_features),
            nn.ReLU(),
            nn.Dropout(dropout),
        )
        self.head = build_head(head, num_features, hidden, num_classes, grid)
        self.penalty = Penalty(l1=l1)

    def features(self, images: Tensor) -> Tensor:
        """Return what the head takes, (B, features), in [-1, 1]."""
        rectified: Tensor = self.projection(self.convolutions(self.standardize(images)))
        return 2 * rectified.tanh() - 1

    def forward(self, images: Tensor) -> Tensor:
        logits: Tensor = self.head(self.features(images))
        return logits

    def objective(self, inputs: Tensor, labels: Tensor) -> Tensor:
        if not isinstance(self.head, KAN):
            return super().objective(inputs, labels)
        logits, penalty = self.head.forward_with_penalty(self.features(inputs), self.penalty)
        return self.loss(logits, labels, self.class_weights) + penalty

    def twins(self) -> Twins:
        return {"MLP for KAN": {"head": "mlp"}} if isinstance(self.head, KAN) else {}
