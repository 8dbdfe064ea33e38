"""From what an engine computes (means of Pauli words, and marginals) to what a circuit returns."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
import torch
from torch import Tensor

from qkzoo.quantum.circuit import Array, Word
from qkzoo.quantum.constant import Constant

Marginal = tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Mean:
    """The expectation of a sum of words, or of a function of a marginal's outcome."""

    words: dict[Word, float]
    marginal: Marginal = ()
    eigenvalues: Array | None = None


@dataclass(frozen=True)
class Variance:
    square: Mean
    mean: Mean


Measurement = Mean | Variance | Marginal


class Readout:
    """Maps an engine's (B, raw) to (B, outputs), with global depolarising and shots between."""

    def __init__(self, measurements: Sequence[Measurement]) -> None:
        scalars = [m for m in measurements if not isinstance(m, tuple)]
        firsts = [m.square if isinstance(m, Variance) else m for m in scalars]
        seconds = [m.mean if isinstance(m, Variance) else Mean({}) for m in scalars]
        means = firsts + seconds
        self.words = tuple(dict.fromkeys(word for m in means for word in m.words if word))
        marginals = [m for m in measurements if isinstance(m, tuple)]
        self.marginals = tuple(dict.fromkeys(marginals + [m.marginal for m in means if m.marginal]))
        self.sizes = [1 << len(m) if isinstance(m, tuple) else 1 for m in measurements]
        self._parts = [len(self.words), *(1 << len(marginal) for marginal in self.marginals)]
        self._scalars = self._order = None
        plain = [{word: 1.0} for word in self.words] + list(self.marginals)
        if [
            m.words if isinstance(m, Mean) and not m.marginal else m for m in measurements
        ] == plain:
            return  # the engine's columns are the result
        *starts, raw = np.cumsum(self._parts)
        first_column = dict(zip(self.marginals, starts, strict=True))
        rows = {word: row for row, word in enumerate(self.words)} | {(): raw}
        matrix = np.zeros((raw + 1, len(means)))
        for column, mean in zip(matrix.T, means, strict=True):
            column[[rows[word] for word in mean.words]] = list(mean.words.values())
            if mean.eigenvalues is not None:
                column[first_column[mean.marginal] :][: len(mean.eigenvalues)] = mean.eigenvalues
        self._scalars = Constant(matrix[:-1]), Constant(matrix[-1])
        places = iter(range(raw, raw + len(scalars)))
        order = [
            first_column[m] + np.arange(1 << len(m)) if isinstance(m, tuple) else [next(places)]
            for m in measurements
        ]
        self._order = Constant(np.concatenate(order))

    def __call__(self, raw: Tensor, shots: int | None = None) -> Tensor:
        """With shots, the value is sampled, and the gradient is that of the exact value."""
        exact = self._combine(raw)
        if shots is None:
            return exact
        return self._combine(self._sample(raw.detach(), shots)) + (exact - exact.detach())

    def of_noise(self, biases: Sequence[float]) -> Array:
        """Return the raw columns of the fully mixed state, given each wire's readout bias."""
        words = [np.prod([biases[wire] for wire, _ in word]) for word in self.words]
        coins = [np.array([1 + bias, 1 - bias]) / 2 for bias in biases]
        marginals = [reduce(np.kron, [coins[wire] for wire in wires]) for wires in self.marginals]
        return np.concatenate([words, *marginals], dtype=float)

    def _combine(self, raw: Tensor) -> Tensor:
        if self._scalars is None or self._order is None:
            return raw
        matrix, offset = (table.like(raw) for table in self._scalars)
        first, second = torch.addmm(offset, raw, matrix).tensor_split(2, dim=1)
        return torch.cat([raw, first - second.square()], 1).index_select(1, self._order.like(raw))

    def _sample(self, raw: Tensor, shots: int) -> Tensor:
        means, *marginals = raw.split(self._parts, dim=1)
        ups = _binomial(torch.full_like(means, shots), (1 + means) / 2)
        counts = [_multinomial(shots, probabilities) for probabilities in marginals]
        return torch.cat([2 * ups - shots, *counts], dim=1) / shots


def _binomial(count: Tensor, probability: Tensor) -> Tensor:
    return torch.binomial(count, probability.nan_to_num().clamp(0, 1))


def _multinomial(shots: int, probabilities: Tensor) -> Tensor:
    """Share the shots out one wire at a time, so that the cost does not grow with their number."""
    counts = torch.full_like(probabilities[:, :1], shots)
    while counts.shape[1] < probabilities.shape[1]:
        halves = probabilities.clamp(min=0).unflatten(1, (counts.shape[1], 2, -1)).sum(3)
        zeros = _binomial(counts, halves[..., 0] / halves.sum(2))
        counts = torch.stack([zeros, counts - zeros], dim=2).flatten(1)
    return counts
