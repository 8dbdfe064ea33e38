"""Principal components, scaled into the range of a circuit's angles or a spline's grid."""

import math
from collections.abc import Iterable, Sequence

import torch
from torch import Tensor, nn

from qkzoo.errors import InputError
from qkzoo.layers.preprocessing.base import Fitted, Standardize

_HELD = 2**24  # numbers of the data that PCA holds at once
_EXACT = 1024  # with no more samples or features than this, a Gram matrix is quick to diagonalise
_ITERATIONS = 8


class PCA(Fitted):
    """Projects (B, features) onto the leading principal axes, each with its largest entry positive.

    Fitting takes one pass and bounded memory. Small data is decomposed exactly. Of large data it
    keeps a sketch of spare axes, which subspace iteration updates block by block. Components that
    the data has no variance for are zero.
    """

    mean: Tensor
    axes: Tensor  # (components, features)
    explained: Tensor  # each component's share of the variance

    def __init__(self, features: int, components: int) -> None:
        super().__init__()
        if not 1 <= components <= features:
            raise InputError(f"components must be from 1 to {features}, not {components}")
        self.register_buffer("mean", torch.zeros(features))
        self.register_buffer("axes", torch.eye(components, features))
        self.register_buffer("explained", torch.zeros(components))

    def fit(self, batches: Iterable[Tensor]) -> None:
        components, features = self.axes.shape
        rank = min(2 * components + 16, features)
        dtype = torch.promote_types(self.mean.dtype, torch.float32)
        # The rows always have the data's scatter matrix, but for what the sketch has dropped.
        rows = torch.empty(2 * rank + _HELD // features, features, dtype=dtype)
        mean = torch.zeros(features, dtype=torch.float64)
        count, used, total, iterations = 0, 0, 0.0, _ITERATIONS
        for part in (part for batch in batches for part in batch.split(len(rows) - rank - 1)):
            size, part = len(part), part.to(rows)
            if used + size + 1 > len(rows):
                rows[:rank], used, iterations = _sketch(rows[:used], rank, iterations), rank, 1
            centre = part.mean(0)
            torch.sub(part, centre, out=rows[used : used + size])
            rows[used + size] = (centre - mean) * math.sqrt(count * size / (count + size))
            total += float(rows[used : used + size + 1].norm(dim=1).double().square().sum())
            count, used = count + size, used + size + 1
            mean += (centre - mean) * size / count
        rows = rows[:used]
        if min(rows.shape) > _EXACT:
            rows = _sketch(rows, rank, _ITERATIONS)
        scatter, axes = _principal_axes(rows.double(), components)
        rounding = torch.finfo(dtype).eps ** 2 * 100 * (total + count * mean.square().sum())
        real = scatter > rounding
        signs = axes.gather(1, axes.abs().argmax(1, keepdim=True)).sign()
        self.mean.copy_(mean)
        self.axes.zero_()[: real.sum()] = (axes * signs)[real].to(self.axes)
        self.explained.zero_()[: real.sum()] = (scatter[real] / total).to(self.explained)

    def forward(self, inputs: Tensor) -> Tensor:
        return nn.functional.linear(inputs - self.mean, self.axes)


def _sketch(rows: Tensor, rank: int, iterations: int) -> Tensor:
    """Return ``rank`` rows with nearly the same leading scatter, starting from the first ones."""
    sketch = nn.functional.pad(rows[:rank], (0, 0, 0, max(rank - len(rows), 0)))
    for _ in range(iterations):
        basis = torch.linalg.qr(rows @ sketch.T).Q
        sketch[: basis.shape[1]] = basis.T @ rows
    return sketch


def _principal_axes(rows: Tensor, components: int) -> tuple[Tensor, Tensor]:
    """Return the largest eigenvalues of the scatter matrix, and their axes."""
    wide = rows.shape[0] < rows.shape[1]
    scatter, vectors = torch.linalg.eigh(rows @ rows.T if wide else rows.T @ rows)
    scatter, axes = scatter.flip(0)[:components], vectors.flip(1).T[:components]
    return scatter, nn.functional.normalize(axes @ rows, eps=1e-300) if wide else axes


class Rescale(Fitted):
    """Maps each feature's training range onto [0, top], and clamps what lies outside it."""

    low: Tensor
    span: Tensor

    def __init__(self, features: int, top: float = math.pi) -> None:
        super().__init__()
        self.top = top
        self.register_buffer("low", torch.full((features,), -1.0))
        self.register_buffer("span", torch.full((features,), 2.0))

    def fit(self, batches: Iterable[Tensor]) -> None:
        lows, highs = zip(*(batch.aminmax(dim=0) for batch in batches), strict=True)
        low, high = torch.stack(lows).amin(0), torch.stack(highs).amax(0)
        varies = high > low
        self.low.copy_(low.where(varies, low - 0.5))  # A constant goes to the middle.
        self.span.copy_((high - low).where(varies, 1.0))

    def forward(self, inputs: Tensor) -> Tensor:
        return ((inputs - self.low) / self.span).clamp(0, 1) * self.top


class Components(nn.Module):
    """Maps samples of any shape to their principal components, each in [0, top].

    Pixels share one scale. A vector's features may have any units, so they are standardised first.

    Attributes:
        count: The number of components, which is at most the number of features.
    """

    def __init__(self, input_shape: Sequence[int], components: int, top: float = math.pi) -> None:
        super().__init__()
        features = math.prod(input_shape)
        self.count = min(components, features)
        self.standardize = Standardize(input_shape) if len(input_shape) == 1 else None
        self.pca = PCA(features, self.count)
        self.rescale = Rescale(self.count, top)

    def forward(self, inputs: Tensor) -> Tensor:
        vectors = inputs.flatten(1) if self.standardize is None else self.standardize(inputs)
        scaled: Tensor = self.rescale(self.pca(vectors))
        return scaled
