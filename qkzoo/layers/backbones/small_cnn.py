"""A backbone for images of a few dozen pixels, which ImageNet models stride down to one."""

from torch import Tensor, nn


class SmallCNN(nn.Module):
    """Four 3x3 convolutions with two poolings, and a global average: 96 features an image."""

    def __init__(self, in_channels: int) -> None:
        super().__init__()
        self.features = nn.Sequential(
            *_block(in_channels, 24),
            nn.MaxPool2d(2),
            *_block(24, 48),
            *_block(48, 48),
            nn.MaxPool2d(2),
            *_block(48, 96),
        )
        self.head = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten())

    def forward_features(self, images: Tensor) -> Tensor:
        maps: Tensor = self.features(images)  # (B, 96, H / 4, W / 4)
        return maps

    def forward_head(self, maps: Tensor) -> Tensor:
        features: Tensor = self.head(maps)  # (B, 96)
        return features

    def forward(self, images: Tensor) -> Tensor:
        return self.forward_head(self.forward_features(images))


def _block(inputs: int, outputs: int) -> list[nn.Module]:
    convolution = nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)
    return [convolution, nn.BatchNorm2d(outputs), nn.ReLU()]
