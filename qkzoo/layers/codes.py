"""Fixed targets for a layer that has not one output for each class."""

import torch
from torch import Tensor

_CANDIDATES = 4096


def class_codes(num_classes: int, length: int) -> Tensor:
    """Return (classes, length) distinct codes: all -1, all +1, then each the farthest one left.

    They are corners of the cube, unless it has too few; then points inside it are taken too.
    """
    generator = torch.Generator().manual_seed(0)
    inside = 2 * torch.rand(max(_CANDIDATES, num_classes), length, generator=generator) - 1
    ones = torch.ones(1, length)
    pool = torch.cat([-ones, inside.sign(), ones]).unique(dim=0)
    if len(pool) < num_classes:
        pool = torch.cat([pool, inside])
    codes, nearest = [], torch.full((len(pool),), torch.inf)
    for _ in range(num_classes):
        codes.append(pool[nearest.argmax()])
        nearest = nearest.minimum((pool - codes[-1]).square().sum(1))
    return torch.stack(codes)
