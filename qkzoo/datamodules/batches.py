"""Serves batches as slices of one array, with no workers and no work per sample."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from qkzoo.datamodules.samples import Array


class Batch(NamedTuple):
    inputs: Tensor
    labels: Tensor
    rows: Tensor  # positions in the dataset


@dataclass(frozen=True, eq=False)
class Batches:
    """One rank's batches of some rows.

    Ranks get equal shares, padded with repeats. A last batch of one sample joins the batch before
    it, since BatchNorm cannot train on it.

    Args:
        shuffle: Returns the generator that orders a pass, when the pass starts.
    """

    inputs: Array
    labels: Array
    rows: Array
    batch_size: int
    shuffle: Callable[[], np.random.Generator] | None = None
    rank: int = 0
    world_size: int = 1

    def __len__(self) -> int:
        return len(self._starts())

    def __iter__(self) -> Iterator[Batch]:
        rows = self.rows if self.shuffle is None else self.shuffle().permutation(self.rows)
        if self.world_size > 1:
            rows = np.resize(rows, self._share() * self.world_size)[self.rank :: self.world_size]
        for start, end in pairwise([*self._starts(), len(rows)]):
            part = rows[start:end].copy()
            inputs = torch.from_numpy(np.ascontiguousarray(self.inputs[part]))
            yield Batch(inputs, torch.from_numpy(self.labels[part]).long(), torch.from_numpy(part))

    def _share(self) -> int:
        return -(-len(self.rows) // self.world_size)

    def _starts(self) -> range:
        last_start = self._share() - (self.batch_size > 1)
        return range(0, max(last_start, 1) if len(self.rows) else 0, self.batch_size)


def as_float(inputs: Tensor, dtype: torch.dtype = torch.float32) -> Tensor:
    """Turn stored inputs into what a model takes: uint8 images become floats in [0, 1]."""
    return inputs.to(dtype).div_(255) if inputs.dtype == torch.uint8 else inputs.to(dtype)
