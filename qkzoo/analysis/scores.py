"""A model's outputs on one split, and their form in ``predictions.csv``."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import torch
from torch import Tensor

from qkzoo.files import write_csv


@dataclass(frozen=True)
class Scores:
    """Logits and labels, with each sample's position in its dataset."""

    logits: Tensor  # (N, classes)
    labels: Tensor  # (N,)
    index: Tensor  # (N,)

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """Join batches on the CPU in dataset order, dropping the repeats that pad ranks' shards."""
        logits = torch.cat([part.logits for part in parts]).cpu()
        labels = torch.cat([part.labels for part in parts]).cpu()
        index, order = torch.cat([part.index for part in parts]).cpu().sort(stable=True)
        first = torch.ones_like(index, dtype=torch.bool)
        first[1:] = index[1:] != index[:-1]
        return cls(logits[order[first]], labels[order[first]], index[first])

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

    def rows(self, class_names: Sequence[str]) -> Iterator[list[object]]:
        """Yield each sample's predicted class and probabilities."""
        winners = self.logits.argmax(1).tolist()
        for winner, probabilities in zip(winners, self.probabilities().tolist(), strict=True):
            yield [class_names[winner], *probabilities]


def prediction_columns(class_names: Sequence[str]) -> list[str]:
    return ["prediction", *(f"p_{name}" for name in class_names)]


def write_predictions(path: Path, splits: Mapping[str, Scores], class_names: Sequence[str]) -> None:
    rows = (
        [split, index, class_names[label], *row]
        for split, scores in splits.items()
        for index, label, row in zip(
            scores.index.tolist(), scores.labels.tolist(), scores.rows(class_names), strict=True
        )
    )
    write_csv(path, ["split", "index", "label", *prediction_columns(class_names)], rows)
