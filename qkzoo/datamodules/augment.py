"""Image augmentation: batched, on the batch's device, and random for each sample."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional


@dataclass(frozen=True)
class Augment:
    """Random changes to training images.

    Args:
        hflip: Mirror half of the images left to right.
        vflip: Mirror half of the images top to bottom.
        rotation: The largest rotation, in degrees.
        shift: The largest shift, as a share of the image's side.
    """

    hflip: bool = False
    vflip: bool = False
    rotation: float = 0.0
    shift: float = 0.0

    def __call__(self, images: Tensor, random: np.random.Generator) -> Tensor:
        if images.ndim != 4 or self == Augment():  # An image recipe may be run on vectors.
            return images
        draws = torch.from_numpy(random.uniform(-1, 1, (5, len(images)))).to(images)
        for wanted, axis, draw in ((self.hflip, -1, draws[0]), (self.vflip, -2, draws[1])):
            if wanted:
                images = torch.where(draw.view(-1, 1, 1, 1) > 0, images.flip(axis), images)
        if self.rotation or self.shift:
            # The sampling grid spans [-1, 1], so a side is 2 long.
            images = _warp(
                images, draws[2] * math.radians(self.rotation), draws[3:] * 2 * self.shift
            )
        return images


def _warp(images: Tensor, angles: Tensor, shifts: Tensor) -> Tensor:
    aspect = images.shape[-2] / images.shape[-1]
    cos, sin = angles.cos(), angles.sin()
    affine = torch.stack([cos, -sin * aspect, shifts[0], sin / aspect, cos, shifts[1]], 1)
    grid = functional.affine_grid(affine.view(-1, 2, 3), list(images.shape), align_corners=False)
    return functional.grid_sample(images, grid, padding_mode="reflection", align_corners=False)
