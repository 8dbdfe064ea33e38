"""The multilayer perceptron, and how wide it must be to stand in for another network."""

from bisect import bisect_left
from collections.abc import Sequence
from itertools import pairwise

from torch import nn

from qkzoo.errors import InputError
from qkzoo.kan import KAN


class MLP(nn.Sequential):
    """Linear layers with SiLU between them, the function that a KAN's edges start from.

    Args:
        width: The number of inputs, of each hidden layer's nodes, and of outputs.
    """

    def __init__(self, width: Sequence[int]) -> None:
        if len(width) < 2 or min(width) < 1:
            raise InputError(f"an MLP's widths must be two or more, all positive, not {width}")
        layers = [part for sizes in pairwise(width) for part in (nn.Linear(*sizes), nn.SiLU())]
        super().__init__(*layers[:-1])
        self.width = list(width)


def count_parameters(module: nn.Module) -> int:
    return sum(parameter.numel() for parameter in module.parameters())


def matched_width(width: Sequence[int], parameters: int) -> list[int]:
    """Scale the hidden widths together, to the MLP that is nearest to that many parameters.

    Where ``width`` has no hidden layer, it gets one.
    """
    hidden = width[1:-1] or [1]

    def scaled(widest: int) -> list[int]:
        return [width[0], *(max(1, round(n * widest / max(hidden))) for n in hidden), width[-1]]

    def size(widest: int) -> int:
        return sum((inputs + 1) * outputs for inputs, outputs in pairwise(scaled(widest)))

    above = bisect_left(range(parameters + 1), parameters, key=size)
    return scaled(min(above - 1, above, key=lambda widest: abs(size(widest) - parameters)))


def stand_in(kan: KAN) -> MLP:
    """Return an MLP of a KAN's depth, with about as many parameters."""
    width = [kan.in_features, *(len(nodes.arities) for nodes in kan.nodes)]
    return MLP(matched_width(width, count_parameters(kan)))
