"""Image backbones that run side by side, as one network wherever that is possible."""

from qkzoo.layers.backbones.backbones import Backbones
from qkzoo.layers.backbones.small_cnn import SmallCNN

__all__ = ["Backbones", "SmallCNN"]
