"""Robust scaling into (-1, 1), the domain of a re-uploading circuit and of a spline's grid."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import torch
from torch import Tensor

from qkzoo.kan import Formula
from qkzoo.layers.preprocessing.base import Fitted

_HELD = 2**22  # numbers of the data that a sample holds at most


class Squash(Fitted):
    """Maps each feature to tanh((x - median) / (width IQR)), which keeps outliers in order.

    A feature whose quartiles agree is scaled by its standard deviation; a constant is only centred.
    """

    centre: Tensor
    spread: Tensor

    def __init__(self, shape: Sequence[int], width: float = 1.0) -> None:
        super().__init__()
        self.width = width
        self.register_buffer("centre", torch.zeros(tuple(shape)))
        self.register_buffer("spread", torch.ones(tuple(shape)))

    def fit(self, batches: Iterable[Tensor]) -> None:
        rows = even_sample(batches).cpu().double()
        low, median, high = rows.quantile(rows.new_tensor([0.25, 0.5, 0.75]), dim=0)
        spread = (high - low).where(high > low, rows.std(0, correction=0))
        varies = spread > median.abs() * torch.finfo(self.centre.dtype).eps
        self.centre.copy_(median)
        self.spread.copy_(self.width * spread.where(varies, 1.0))

    def forward(self, inputs: Tensor) -> Tensor:
        return ((inputs - self.centre) / self.spread).tanh()

    def inverse(self, squashed: Tensor) -> Tensor:
        return self.centre + self.spread * squashed.atanh()

    def before(self, formula: Formula) -> Formula:
        """Rewrite a formula of the squashed features in terms of the raw ones."""
        import sympy

        scales = zip(self.centre.flatten().tolist(), self.spread.flatten().tolist(), strict=True)
        squashed = {
            x: sympy.tanh((x - centre) / spread)
            for x, (centre, spread) in zip(formula.symbols, scales, strict=True)
        }
        with sympy.evaluate(False):
            hidden = tuple((name, value.xreplace(squashed)) for name, value in formula.hidden)
            outputs = tuple(value.xreplace(squashed) for value in formula.outputs)
        return replace(formula, hidden=hidden, outputs=outputs)


def even_sample(batches: Iterable[Tensor]) -> Tensor:
    """Join the batches, keeping every n-th row, for the least power of two n that fits memory."""
    kept: list[Tensor] = []
    stride, seen, size = 1, 0, 0
    for batch in batches:
        kept.append(batch[-seen % stride :: stride].clone())
        seen, size = seen + len(batch), size + len(kept[-1])
        if size > max(1000, _HELD // batch.shape[1:].numel()):
            kept, stride = [torch.cat(kept)[::2]], 2 * stride
            size = len(kept[0])
    return torch.cat(kept)
