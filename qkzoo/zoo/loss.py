"""The training objective."""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor
from torch.nn import functional


@dataclass(frozen=True)
class Loss:
    """What training minimises.

    Args:
        class_weights: One weight for each class, or "balanced" to weigh the classes equally,
            by their counts in the training part.
        label_smoothing: The share of each target that is spread evenly over the classes.
    """

    class_weights: Literal["balanced"] | list[float] | None = None
    label_smoothing: float = 0.0

    def __post_init__(self) -> None:
        if not 0 <= self.label_smoothing < 1:
            raise ValueError(f"loss.label_smoothing must be in [0, 1), not {self.label_smoothing}")

    def weights(self, counts: Tensor) -> Tensor | None:
        """Return each class's weight, given its number of training samples."""
        if self.class_weights is None:
            return None
        if self.class_weights == "balanced":
            return counts.sum() / (len(counts) * counts.clamp(min=1))
        if len(self.class_weights) != len(counts) or min(self.class_weights) <= 0:
            raise ValueError(
                f"loss.class_weights needs {len(counts)} positive numbers, one for each class, "
                f"not {self.class_weights}"
            )
        return torch.tensor(self.class_weights, dtype=torch.get_default_dtype())

    def __call__(self, logits: Tensor, labels: Tensor, weights: Tensor | None) -> Tensor:
        return functional.cross_entropy(
            logits, labels, weights, label_smoothing=self.label_smoothing
        )
