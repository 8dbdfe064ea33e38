"""From what an engine computes (means of Pauli words, and marginals) to what a circuit returns."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import accumulate, count

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from qkzoo.quantum.circuit import Array, Word
from qkzoo.quantum.constant import Constant
from qkzoo.quantum.shots import binomial, multinomial

Marginal = tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Mean:
    """The expectation of a sum of words, or of a function of a marginal's outcome."""

    words: dict[Word, float]
    marginal: Marginal = ()
    eigenvalues: Array | None = None
    varying: tuple[Word, ...] = ()  # more words, whose coefficients come with each call

    @property
    def is_sum(self) -> bool:
        """Whether ``words`` are all there is to it."""
        return not (self.marginal or self.varying)


@dataclass(frozen=True)
class Variance:
    square: Mean
    mean: Mean


Measurement = Mean | Variance | Marginal


class Readout:
    """Maps an engine's (B, raw) to (B, outputs), with shots between.

    Varying coefficients come in the order of the measurements, a variance's square first.
    """

    def __init__(self, measurements: Sequence[Measurement]) -> None:
        scalars = [m for m in measurements if not isinstance(m, tuple)]
        pairs = [(m.square, m.mean) if isinstance(m, Variance) else (m, Mean({})) for m in scalars]
        means = [mean for pair in pairs for mean in pair]
        self.words = tuple(dict.fromkeys(w for m in means for w in (*m.words, *m.varying) if w))
        marginals = [m for m in measurements if isinstance(m, tuple)]
        self.marginals = tuple(dict.fromkeys(marginals + [m.marginal for m in means if m.marginal]))
        self.parts = [len(self.words), *(1 << len(marginal) for marginal in self.marginals)]
        self._variances = any(isinstance(m, Variance) for m in scalars)
        self._reorders = bool(marginals)
        self._tables: list[Constant] = []
        plain = [{word: 1.0} for word in self.words] + list(self.marginals)
        wanted = [m.words if isinstance(m, Mean) and m.is_sum else m for m in measurements]
        if wanted != plain:  # else the engine's columns are the result
            self._tables = list(map(Constant, self._tabulate(measurements, means)))

    def __call__(
        self, raw: Tensor, shots: int | None = None, coefficients: Tensor | None = None
    ) -> Tensor:
        """With shots, the value is sampled, and the gradient is that of the exact value."""
        exact = self._combine(raw, coefficients)
        if shots is None:
            return exact
        sampled = self._combine(self._sample(raw.detach(), shots), coefficients).detach()
        return sampled + (exact - exact.detach()) if exact.requires_grad else sampled

    def of_noise(self, errors: Sequence[tuple[float, float]]) -> Array:
        """Return the raw columns of the fully mixed state, given each wire's readout errors."""
        biases = [down - up for up, down in errors]
        words = [np.prod([biases[wire] for wire, _ in word]) for word in self.words]
        coins = [np.array([1 + bias, 1 - bias]) / 2 for bias in biases]
        marginals = [reduce(np.kron, [coins[wire] for wire in wires]) for wires in self.marginals]
        return np.concatenate([words, *marginals], dtype=float)

    def _tabulate(self, measurements: Sequence[Measurement], means: list[Mean]) -> list[Array]:
        """Return the terms' raw columns, their weights in each mean, and the outputs' order."""
        *starts, one = accumulate(self.parts)  # a column of ones follows the raw ones
        ranges = {
            m: s + np.arange(1 << len(m)) for m, s in zip(self.marginals, starts, strict=True)
        }
        columns = {word: column for column, word in enumerate(self.words)} | {(): one}
        fixed: dict[int, Array] = defaultdict(lambda: np.zeros(len(means)))
        for number, mean in enumerate(means):
            for word, coefficient in mean.words.items():
                fixed[columns[word]][number] = coefficient
            if mean.eigenvalues is not None:
                for outcome in np.flatnonzero(mean.eigenvalues):
                    fixed[ranges[mean.marginal][outcome]][number] = mean.eigenvalues[outcome]
        varying = [(columns[word], n) for n, mean in enumerate(means) for word in mean.varying]
        terms = [one, *fixed, *(column for column, _ in varying)]  # never empty
        ones = (np.arange(len(means)) == number for _, number in varying)
        weights = np.array([np.zeros(len(means)), *fixed.values(), *ones])
        places = count(one + 1)
        order = [ranges[m] if isinstance(m, tuple) else [next(places)] for m in measurements]
        return [np.array(terms), weights[:, ::2], weights[:, 1::2], np.concatenate(order)]

    def _combine(self, raw: Tensor, coefficients: Tensor | None) -> Tensor:
        if not self._tables:
            return raw
        columns, first, second, order = (table.like(raw) for table in self._tables)
        raw = pad(raw, (0, 1), value=1.0)
        terms = raw.index_select(1, columns)
        if coefficients is not None:
            terms = terms * pad(coefficients, (len(columns) - coefficients.shape[1], 0), value=1.0)
        scalars = terms @ first - (terms @ second).square() if self._variances else terms @ first
        return torch.cat([raw, scalars], 1).index_select(1, order) if self._reorders else scalars

    def _sample(self, raw: Tensor, shots: int) -> Tensor:
        means, *marginals = raw.split(self.parts, dim=1)
        ups = binomial(torch.full_like(means, shots), (1 + means) / 2, shots)
        counts = [multinomial(probabilities, shots) for probabilities in marginals]
        return torch.cat([2 * ups - shots, *counts], dim=1) / shots
