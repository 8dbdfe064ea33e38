"""A model's outputs on one split, as tensors."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from qkzoo.analysis.decision import Decision
from qkzoo.analysis.results import Predictions


@dataclass(frozen=True)
class Scores:
    """Logits and labels, with each sample's position in its dataset."""

    logits: Tensor  # (N, classes)
    labels: Tensor  # (N,)
    index: Tensor  # (N,)

    @classmethod
    def chain(cls, parts: Sequence[Self]) -> Self:
        """Put parts one after another, on the CPU."""
        columns = zip(*((part.logits, part.labels, part.index) for part in parts), strict=True)
        return cls(*(torch.cat(column).cpu() for column in columns))

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """Put batches in dataset order, dropping the repeats that pad ranks' shards."""
        whole = cls.chain(parts)
        if ((index := whole.index.numpy())[1:] > index[:-1]).all():
            return whole
        return whole[torch.from_numpy(np.unique(index, return_index=True)[1])]

    def __getitem__(self, rows: Tensor) -> Self:
        return type(self)(self.logits[rows], self.labels[rows], self.index[rows])

    def probabilities(self) -> Tensor:
        return self.logits.double().softmax(1)

    def predictions(self, decision: Decision | None = None) -> Predictions:
        logits = self.logits.to(torch.promote_types(self.logits.dtype, torch.float32))
        arrays = self.index.numpy(), self.labels.numpy(), logits.numpy()
        return Predictions(*arrays, decision or Decision())
