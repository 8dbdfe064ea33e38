"""pykan's regulariser, which drives a KAN towards few edges and smooth curves."""

from dataclasses import dataclass, fields

from torch import Tensor

from qkzoo.kan.checks import number_between
from qkzoo.kan.edges import EdgeWeights, batch_std, edge_moments, sum_edges

FLOOR = 0.1  # pykan adds this to an input's standard deviation,
EPSILON = 1e-4  # and this to a share before taking its logarithm.


@dataclass(frozen=True)
class Penalty:
    """The weights of the regulariser's terms, each pykan's ``lamb`` times its ``lamb_*``.

    An edge's scale is its standard deviation over the batch, over that of its input plus 0.1.

    Attributes:
        l1: Of the sum of the edges' scales.
        entropy: Of the mean entropy of the scales that enter a node, plus of those that leave one.
        coef: Of the L1 norm of the coefficients, averaged over a layer's outputs.
        coef_diff: The same for the differences between neighbouring coefficients.
    """

    l1: float = 0.0
    entropy: float = 0.0
    coef: float = 0.0
    coef_diff: float = 0.0

    def __post_init__(self) -> None:
        for field in fields(self):
            value = number_between(field.name, getattr(self, field.name))
            object.__setattr__(self, field.name, value)

    @property
    def on_edges(self) -> bool:
        """Whether the edges' scales are needed."""
        return self.l1 > 0 or self.entropy > 0


def layer_penalty(penalty: Penalty, x: Tensor, basis: Tensor, weights: EdgeWeights) -> Tensor:
    """Return a layer's penalty for the input x, (batch, inputs), which has these basis values."""
    coef = weights.coef
    norms = penalty.coef * coef.abs().sum() + penalty.coef_diff * coef.diff(dim=1).abs().sum()
    value = norms / coef.shape[2]
    if penalty.on_edges:
        scales = edge_moments(x, basis, weights)[1] / (batch_std(x) + FLOOR).unsqueeze(1)
        value = value + penalty.l1 * scales.sum()
        for axis in (0, 1):
            shares = scales / (scales.sum(axis, keepdim=True) + 1)
            value = value - penalty.entropy * (shares * (shares + EPSILON).log2()).sum(axis).mean()
    return value


def outputs_and_penalty(
    x: Tensor, basis: Tensor, weights: EdgeWeights, penalty: Penalty | None
) -> tuple[Tensor, ...]:
    """Return a layer's outputs, then its penalty if there is one. The CPU kernels do the same."""
    y = sum_edges(x, basis, weights)
    return (y,) if penalty is None else (y, layer_penalty(penalty, x, basis, weights))
