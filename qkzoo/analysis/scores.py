"""A model's outputs on one split, and their form in ``predictions.csv``."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import torch
from torch import Tensor

from qkzoo.files import Named, write_columns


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
        return whole[torch.from_numpy(np.unique(whole.index.numpy(), return_index=True)[1])]

    def __getitem__(self, rows: Tensor) -> Self:
        return type(self)(self.logits[rows], self.labels[rows], self.index[rows])

    def probabilities(self) -> Tensor:
        return self.logits.double().softmax(1)

    def log_odds(self) -> Tensor:
        """Each class against the rest: ordered as the probabilities are, but never saturated."""
        logits = self.logits.double()
        log_p = logits.log_softmax(1)
        top, winner = logits.max(1, keepdim=True)
        rest = logits.scatter(1, winner, -torch.inf).logsumexp(1, keepdim=True)
        # Only the winner's probability can be near 1, where 1 - p has no digits left.
        return (log_p - torch.log1p(-log_p.exp())).scatter(1, winner, top - rest)

    def columns(self, class_names: Sequence[str]) -> dict[str, object]:
        """Return each sample's predicted class and probabilities, by their columns' names."""
        shares = zip(class_names, self.probabilities().T.contiguous().numpy(), strict=True)
        return {
            "prediction": Named(self.logits.argmax(1).numpy(), class_names),
            **{f"p_{name}": column for name, column in shares},
        }


def write_predictions(path: Path, splits: Mapping[str, Scores], class_names: Sequence[str]) -> None:
    parts = splits.values()
    scores = Scores.chain(list(parts))
    split = np.arange(len(splits)).repeat([len(part.index) for part in parts])
    columns = {
        "split": Named(split, list(splits)),
        "index": scores.index.numpy(),
        "label": Named(scores.labels.numpy(), class_names),
    }
    write_columns(path, columns | scores.columns(class_names))
