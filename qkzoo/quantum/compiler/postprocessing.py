"""From what an engine computes (means of Pauli words, and marginals) to what a circuit returns."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import reduce
from itertools import accumulate, count

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from qkzoo.quantum.circuit import Array, Word
from qkzoo.quantum.constant import Constant
from qkzoo.quantum.noise.shots import binomial, multinomial

Marginal = tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Mean:
    """The expectation of a sum of words, or of a function of a marginal's outcome."""

    words: dict[Word, float]
    marginal: Marginal = ()
    eigenvalues: dict[int, float] = field(default_factory=dict)  # by outcome, unless 0
    varying: dict[Word, Tensor] = field(default_factory=dict)  # from inputs or weights

    @property
    def is_sum(self) -> bool:
        """Whether ``words`` are all there is to it."""
        return not (self.marginal or self.varying)


@dataclass(frozen=True)
class Variance:
    square: Mean
    mean: Mean
    # Each eigenvalue's probability, if shots must draw eigenvalues and not each word apart.
    spectrum: dict[float, Mean] = field(default_factory=dict)


Measurement = Mean | Variance | Marginal


@dataclass(frozen=True)
class _Tables:
    read: Constant  # the raw columns that the means need
    weights: Constant  # (read, means); each scalar is a first mean less a second one squared
    offsets: Constant
    varying: Constant  # each varying coefficient's raw column; one past the last is the identity
    targets: Constant  # (varying, means)
    order: Constant | None  # of the outputs among raw columns and scalars, if any is a marginal


class Postprocessing:
    """Maps an engine's (B, raw) to (B, outputs), with shots between.

    Each call takes the present values of ``coefficients``, which are those seen in tracing.
    """

    def __init__(self, measurements: Sequence[Measurement]) -> None:
        self.sizes = [1 << len(m) if isinstance(m, tuple) else 1 for m in measurements]
        starts = accumulate(self.sizes, initial=0)
        variances = {
            column: m
            for column, m in zip(starts, measurements, strict=False)
            if isinstance(m, Variance)
        }
        self._variances = Constant(list(variances))  # their columns among the outputs
        spectra = {column: m.spectrum for column, m in variances.items() if m.spectrum}
        self._eigenvalues = {column: Constant(list(each)) for column, each in spectra.items()}
        # The eigenvalues' probabilities are computed as further outputs, after those asked for.
        measurements = [*measurements, *(p for each in spectra.values() for p in each.values())]
        scalars = [m for m in measurements if not isinstance(m, tuple)]
        means = [m.square if isinstance(m, Variance) else m for m in scalars]
        means += [m.mean if isinstance(m, Variance) else Mean({}) for m in scalars]
        self.words = tuple(dict.fromkeys(w for m in means for w in (*m.words, *m.varying) if w))
        marginals = [m for m in measurements if isinstance(m, tuple)]
        self.marginals = tuple(dict.fromkeys(marginals + [m.marginal for m in means if m.marginal]))
        self.parts = [len(self.words), *(1 << len(marginal) for marginal in self.marginals)]
        plain = [{word: 1.0} for word in self.words] + list(self.marginals)
        wanted = [m.words if isinstance(m, Mean) and m.is_sum else m for m in measurements]
        self._tables = None if wanted == plain else self._tabulate(measurements, means)
        self.coefficients = [coefficient for m in means for coefficient in m.varying.values()]

    @property
    def has_spectra(self) -> bool:
        return bool(self._eigenvalues)

    def __call__(
        self, raw: Tensor, shots: int | None = None, coefficients: Tensor | None = None
    ) -> Tensor:
        """With shots, the value is sampled, and the gradient is that of the exact value."""
        exact = self._combine(raw, coefficients)
        probabilities: list[Tensor] = []
        if self.has_spectra:
            counts = [len(values.array) for values in self._eigenvalues.values()]
            exact, *probabilities = exact.split([sum(self.sizes), *counts], dim=1)
        if shots is None:
            return exact
        sampled = self._combine(self._sample(raw.detach(), shots), coefficients).detach()
        if len(self._variances.array):
            sampled = self._with_variances(sampled[:, : exact.shape[1]], probabilities, shots)
        return sampled + (exact - exact.detach())  # which also keeps a NaN

    def of_noise(self, errors: Sequence[tuple[float, float]]) -> Array:
        """Return the raw columns of the fully mixed state, given each wire's readout errors."""
        biases = [down - up for up, down in errors]
        words = [np.prod([biases[wire] for wire, _ in word]) for word in self.words]
        coins = [np.array([1 + bias, 1 - bias]) / 2 for bias in biases]
        marginals = [reduce(np.kron, [coins[wire] for wire in wires]) for wires in self.marginals]
        return np.concatenate([words, *marginals], dtype=float)

    def _tabulate(self, measurements: Sequence[Measurement], means: list[Mean]) -> _Tables:
        *starts, raw = accumulate(self.parts)
        first = dict(zip(self.marginals, starts, strict=True))
        columns = {word: column for column, word in enumerate(self.words)} | {(): raw}
        fixed: dict[int, Array] = defaultdict(lambda: np.zeros(len(means)))
        for number, mean in enumerate(means):
            for word, coefficient in mean.words.items():
                fixed[columns[word]][number] = coefficient
            for outcome, eigenvalue in mean.eigenvalues.items():
                fixed[first[mean.marginal] + outcome][number] = eigenvalue
        read = sorted({0, *fixed} - {raw})  # An export cannot hold an empty table.
        varying = [(columns[word], n) for n, mean in enumerate(means) for word in mean.varying]
        places = count(raw)
        order = [
            first[m] + np.arange(1 << len(m)) if isinstance(m, tuple) else [next(places)]
            for m in measurements
        ]
        return _Tables(
            Constant(read),
            Constant([fixed[column] for column in read]),
            Constant(fixed[raw]),
            Constant([column for column, _ in varying]),
            Constant([1.0 * (np.arange(len(means)) == number) for _, number in varying]),
            Constant(np.concatenate(order)) if 2 * len(measurements) > len(means) else None,
        )

    def _combine(self, raw: Tensor, coefficients: Tensor | None) -> Tensor:
        if self._tables is None:
            return raw
        tables = self._tables
        whole = len(tables.read.array) == sum(self.parts)
        terms = raw if whole else raw.index_select(1, tables.read.like(raw))
        means = torch.addmm(tables.offsets.like(raw), terms, tables.weights.like(raw))
        if coefficients is not None:
            words = pad(raw, (0, 1), value=1.0).index_select(1, tables.varying.like(raw))
            means = torch.addmm(means, words * coefficients, tables.targets.like(raw))
        first, second = means.tensor_split(2, dim=1)
        scalars = first - second.square()
        if tables.order is None:
            return scalars
        return torch.cat([raw, scalars], 1).index_select(1, tables.order.like(raw))

    def _with_variances(self, sampled: Tensor, probabilities: list[Tensor], shots: int) -> Tensor:
        """Draw the variances that have a spectrum, and keep rounding from making any negative."""
        sampled = sampled.clone()
        for (column, values), chances in zip(self._eigenvalues.items(), probabilities, strict=True):
            count, eigenvalues = len(values.array), values.like(sampled)
            padded = pad(chances.detach(), (0, (1 << (count - 1).bit_length()) - count))
            shares = multinomial(padded, shots)[:, :count] / shots
            deviations = eigenvalues - (shares @ eigenvalues)[:, None]
            sampled[:, column] = (shares * deviations.square()).sum(1)
        columns = self._variances.like(sampled)
        return sampled.index_copy(1, columns, sampled.index_select(1, columns).clamp(min=0))

    def _sample(self, raw: Tensor, shots: int) -> Tensor:
        means, *marginals = raw.split(self.parts, dim=1)
        ups = binomial(torch.full_like(means, shots), (1 + means).mul_(0.5), shots)
        counts = [multinomial(probabilities, shots) for probabilities in marginals]
        sums = ups.mul_(2).sub_(shots)
        return (torch.cat([sums, *counts], dim=1) if counts else sums).div_(shots)
