"""From a circuit's expectation values to logits."""

from torch import Tensor, nn


class Readout(nn.Linear):
    """Maps (B, measured) expectation values to (B, classes) logits, by a trained scale and bias.

    A bare <Z> lies in [-1, 1], and depth and noise shrink it further, so it is a poor logit.
    Two classes share one score, the log-odds of the second; more get a linear map.

    Args:
        measured: The number of expectation values.
        num_classes: Two or more.
        scale: At first, two classes' score is this times the values' mean. The default makes
            the expected label 2p - 1 start close to <Z> itself.
    """

    def __init__(self, measured: int, num_classes: int, scale: float = 2.0) -> None:
        super().__init__(measured, 1 if num_classes == 2 else num_classes)
        nn.init.zeros_(self.bias)
        if num_classes == 2:
            nn.init.constant_(self.weight, scale / measured)
        else:
            nn.init.normal_(self.weight, std=scale / measured**0.5)

    def forward(self, values: Tensor) -> Tensor:
        scores = super().forward(values.reshape(-1, self.in_features))
        return nn.functional.pad(scores, (1, 0)) if self.out_features == 1 else scores
