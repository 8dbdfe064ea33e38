"""HNN-QCn: one backbone for each quantum channel of an image."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from qkzoo.layers.backbones import Backbones
from qkzoo.layers.preprocessing import Standardize
from qkzoo.quantum import Quanvolution
from qkzoo.zoo.classifier import Classifier

ORIGINAL = "O1"


class HNNQCn(Classifier):
    """A hybrid network with n backbones, each fed one qubit's view of the image.

    From "HNN-QCn: Hybrid Neural Network with Multiple Backbones and Quantum Transformation as Data
    Augmentation Technique". Where the paper is silent, the backbones share no weights, and their
    pooled features are concatenated into one head. Unlike in the paper, each view is standardised.

    Args:
        channels: Quanvolutions, such as YW4, XYW4 or XYW9, which give one view for each qubit;
            and O1, the original image.
        backbone: A timm model's name, or small_cnn.
        pretrained: Whether to start from timm's weights, which are downloaded.
        depth: Random layers in each quanvolution's circuit.
        trainable: Whether the circuits' angles are trained.
        circuit_seed: Picks the random circuits, which are the same in every fold.
        backend: auto for qkzoo's simulator, or a PennyLane device's name.
    """

    def __init__(
        self,
        input_shape: Sequence[int],
        num_classes: int,
        channels: Sequence[str] = ("YW4", ORIGINAL),
        backbone: str = "lcnet_050",
        pretrained: bool = False,
        depth: int = 1,
        trainable: bool = False,
        circuit_seed: int = 0,
        backend: str = "auto",
    ) -> None:
        super().__init__(input_shape, num_classes)
        if not channels or isinstance(channels, str):
            raise ValueError(f"channels must be a list such as [YW4, O1], not {channels!r}")
        shape = self.image_shape()
        self.views = nn.ModuleList(
            nn.Unflatten(1, (1, -1))
            if name == ORIGINAL
            else Quanvolution(
                name, depth=depth, seed=circuit_seed + i, trainable=trainable, backend=backend
            )
            for i, name in enumerate(channels)
        )
        count = sum(view.qubits if isinstance(view, Quanvolution) else 1 for view in self.views)
        self.standardize = Standardize((count, shape[0], 1, 1))
        self.backbones = Backbones(backbone, count, shape, pretrained)
        self.head = nn.Linear(self.backbones.num_features, num_classes)

    def forward(self, images: Tensor) -> Tensor:
        views = torch.cat([view(images) for view in self.views], 1)  # (B, n, C, H, W)
        logits: Tensor = self.head(self.backbones(self.standardize(views)))
        return logits
