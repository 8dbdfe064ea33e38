"""Several backbones of one architecture, each with its own image and its own weights."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from qkzoo.layers.backbones.catalogue import create


class Backbones(nn.Module):
    """Maps (B, count, C, H, W) images to (B, num_features)."""

    def __init__(
        self, name: str, count: int, input_shape: Sequence[int], pretrained: bool = False
    ) -> None:
        super().__init__()
        shape = tuple(input_shape)
        self.members = nn.ModuleList(create(name, shape, pretrained) for _ in range(count))
        with torch.no_grad():
            self.num_features: int = self.eval()(torch.zeros(2, count, *shape)).shape[1]
        self.train()

    def forward(self, images: Tensor) -> Tensor:
        return torch.cat([net(x) for net, x in zip(self.members, images.unbind(1), strict=True)], 1)
