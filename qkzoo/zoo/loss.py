"""The training objective."""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor
from torch.nn import functional

from qkzoo.errors import InputError


@dataclass(frozen=True)
class Loss:
    """What training minimises.

    Args:
        class_weights: One weight for each class, or "balanced" to weigh the classes equally,
            by their counts in the training part.
        label_smoothing: The share of each target that is spread evenly over the classes.
        kind: cross_entropy, or mse: the squared error between the targets, -1 and +1, and each
            class's expected target 2p - 1. Its minimum too is at the true probabilities.
    """

    class_weights: Literal["balanced"] | list[float] | None = None
    label_smoothing: float = 0.0
    kind: Literal["cross_entropy", "mse"] = "cross_entropy"

    def __post_init__(self) -> None:
        if self.kind not in ("cross_entropy", "mse"):
            raise InputError(f"loss.kind must be cross_entropy or mse, not {self.kind!r}")
        if not 0 <= self.label_smoothing < 1:
            raise InputError(f"loss.label_smoothing must be in [0, 1), not {self.label_smoothing}")

    def weights(self, counts: Tensor) -> Tensor | None:
        """Return each class's weight, given its number of training samples."""
        if self.class_weights is None:
            return None
        if self.class_weights == "balanced":
            return counts.sum() / (len(counts) * counts.clamp(min=1))
        if len(self.class_weights) != len(counts) or min(self.class_weights) <= 0:
            raise InputError(
                f"loss.class_weights needs {len(counts)} positive numbers, one for each class, "
                f"not {self.class_weights}"
            )
        return torch.tensor(self.class_weights, dtype=torch.get_default_dtype())

    def __call__(self, logits: Tensor, labels: Tensor, weights: Tensor | None) -> Tensor:
        smoothing, classes = self.label_smoothing, logits.shape[1]
        if self.kind == "cross_entropy":
            return functional.cross_entropy(logits, labels, weights, label_smoothing=smoothing)
        expected = logits.softmax(1)
        targets = torch.full_like(expected, smoothing / classes)
        targets.scatter_(1, labels.unsqueeze(1), 1 - smoothing + smoothing / classes)
        if weights is None:  # An error in 2p - 1 is twice that in p.
            return 4 * functional.mse_loss(expected, targets)
        errors, shares = (expected - targets).square().mean(1), weights[labels]
        return 4 * (errors * shares).sum() / shares.sum()
