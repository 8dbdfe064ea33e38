"""Random classical filters: the control for a quanvolution."""

import torch
from torch import Tensor, nn


class RandomFilters(nn.Module):
    """Maps images (B, C, H, W) in [0, 1] to (B, count, C, H, W), as a quanvolution does.

    Each view is the tanh of one random filter, which is slid over each colour separately.
    """

    def __init__(self, count: int, window: int, seed: int = 0, trainable: bool = False) -> None:
        super().__init__()
        generator = torch.Generator().manual_seed(seed)
        filters = torch.randn(count, 1, window, window, generator=generator) / window
        self.filters = nn.Parameter(filters) if trainable else nn.Buffer(filters)

    def forward(self, images: Tensor) -> Tensor:
        window = self.filters.shape[-1]
        colours = images.flatten(0, 1).unsqueeze(1)  # (B C, 1, H, W)
        padded = nn.functional.pad(colours, ((window - 1) // 2, window // 2) * 2)
        views: Tensor = nn.functional.conv2d(2 * padded - 1, self.filters).tanh()
        return torch.unflatten(views, 0, (-1, images.shape[1])).transpose(1, 2)
