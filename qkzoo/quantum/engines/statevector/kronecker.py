"""The state vector in real torch operations, for GPUs, export and higher derivatives.

Gates on up to four neighbouring wires are one Kronecker product, applied by one matmul,
and the CNOTs between them are one permutation.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
import torch
from torch import Tensor

from qkzoo.quantum.circuit import CNOT, Array, Circuit, Word, X, Y, Z
from qkzoo.quantum.constant import Constant
from qkzoo.quantum.engines.runs import Products, Run
from qkzoo.quantum.engines.statevector.turns import Turn

_WIDEST = 4
# From a quaternion to its 2 x 2 matrix: real part, then imaginary part.
_UNITARY = Constant(
    [
        [1.0, 0, 0, 1, 0, 0, 0, 0],
        [0, 0, 0, 0, 0, -1, -1, 0],
        [0, -1, 1, 0, 0, 0, 0, 0],
        [0, 0, 0, 0, -1, 0, 0, 1],
    ]
)


@dataclass(frozen=True)
class _Block:
    low: int  # index bit
    width: int
    per_sample: bool
    number: int  # among the blocks that are alike in that
    controlled: Constant | None  # 1 at each index where the block acts


class Kronecker:
    def __init__(self, circuit: Circuit, steps: Sequence[Turn | CNOT], wires: Sequence[int]):
        self.circuit, self.size = circuit, 1 << len(wires)
        self.bits = {wire: bit for bit, wire in enumerate(wires)}
        self.width = math.ceil(len(wires) / math.ceil(len(wires) / _WIDEST))
        self.steps: list[_Block | Constant] = []
        self._runs: dict[bool, list[Run]] = {False: [], True: []}
        self._permutations: dict[tuple[CNOT, ...], Constant] = {}
        for turns, cnots in _moments(steps):
            for group in sorted({self.bits[turn.wire] // self.width for turn in turns}):
                self._add_block(group * self.width, turns)
            if cnots:
                self.steps.append(self._permutation(tuple(cnots)))
        self.products = {k: Products(runs, circuit, True) for k, runs in self._runs.items() if runs}
        self.words = [self._word(word) for word in circuit.words]
        self.marginals = [Constant(self._grouped(marginal)) for marginal in circuit.marginals]

    def __call__(self, batched: Tensor, shared: Tensor, start: Tensor) -> Tensor:
        blocks = {key: self._matrices(run(batched, shared)) for key, run in self.products.items()}
        if not self.circuit.prepared:
            start = shared.new_ones(batched.shape[0], 1)
        state = start.unflatten(1, (-1, 1 << len(self.circuit.prepared)))
        padding = (0, self.size - state.shape[2], 0, 2 - state.shape[1])
        state = torch.nn.functional.pad(state, padding)  # (B, 2, 2^n)
        for step in self.steps:
            if isinstance(step, Constant):
                state = state.index_select(2, step.like(state))
                continue
            size = 1 << step.width
            matrix = blocks[step.per_sample][step.number][..., :size, :size]  # (B, 2, 2, i, j)
            split = state.unflatten(2, (-1, size, 1 << step.low))
            if step.per_sample:
                turned = torch.einsum("bpqij,bqhjl->bphil", matrix, split).flatten(2)
            else:
                turned = torch.einsum("pqij,bqhjl->bphil", matrix[0], split).flatten(2)
            if step.controlled is not None:
                turned = torch.where(step.controlled.like(state) > 0, turned, state)
            state = turned
        return self._measure(state)

    def _measure(self, state: Tensor) -> Tensor:
        probabilities = state.square().sum(1)
        outputs = []
        for sources, signs, imaginary in self.words:
            overlap = probabilities
            if sources is not None:
                other = state.index_select(2, sources.like(state))
                a, b, c, d = state[:, 0], state[:, 1], other[:, 0], other[:, 1]
                overlap = a * d - b * c if imaginary else a * c + b * d
            outputs.append((overlap * signs.like(state)).sum(1, keepdim=True))
        outputs += [probabilities[:, groups.like(state)].sum(2) for groups in self.marginals]
        return torch.cat(outputs, dim=1)

    def _matrices(self, products: Tensor) -> tuple[Tensor, ...]:
        """From each run's quaternion to each block's matrix, (B, 2, 2, 2^width, 2^width)."""
        unitaries = products[..., 0] @ _UNITARY.like(products)
        unitaries = unitaries.unflatten(2, (2, 2, 2)).unflatten(1, (-1, self.width))
        real, imaginary = unitaries[:, :, 0].unbind(2)
        for bit in range(1, self.width):
            a, b = unitaries[:, :, bit].unbind(2)
            real, imaginary = (
                _kron(a, real) - _kron(b, imaginary),
                _kron(a, imaginary) + _kron(b, real),
            )
        matrices = torch.stack([real, -imaginary, imaginary, real], dim=2)
        return torch.unflatten(matrices, 2, (2, 2)).unbind(1)

    def _add_block(self, low: int, turns: list[Turn]) -> None:
        by_bit = {self.bits[turn.wire]: turn.run for turn in turns}
        runs = [by_bit.get(bit, Run(())) for bit in range(low, low + self.width)]
        per_sample = any(self.circuit.per_sample(run.gates) for run in runs)
        controlled = None
        if turns[0].controls:
            controlled = Constant(np.prod([self._value(w) for w in turns[0].controls], axis=0))
        number = len(self._runs[per_sample]) // self.width
        self._runs[per_sample] += runs
        width = min(self.width, len(self.bits) - low)
        self.steps.append(_Block(low, width, per_sample, number, controlled))

    def _permutation(self, cnots: tuple[CNOT, ...]) -> Constant:
        if cnots not in self._permutations:
            sources = np.arange(self.size)
            for gate in reversed(cnots):
                sources ^= (sources >> self.bits[gate.control] & 1) << self.bits[gate.target]
            self._permutations[cnots] = Constant(sources)
        return self._permutations[cnots]

    def _word(self, word: Word) -> tuple[Constant | None, Constant, bool]:
        flip = sum(1 << self.bits[wire] for wire, letter in word if letter != Z)
        read = sum(1 << self.bits[wire] for wire, letter in word if letter != X)
        ys, indices = sum(letter == Y for _, letter in word), np.arange(self.size)
        signs = (-1.0) ** (np.bitwise_count(indices & read) + ys // 2)
        return Constant(indices ^ flip) if flip else None, Constant(signs), ys % 2 == 1

    def _grouped(self, marginal: tuple[int, ...]) -> Array:
        """Return the indices that give each outcome, (outcomes, indices)."""
        outcomes = reduce(lambda high, low: 2 * high + low, map(self._value, marginal))
        return np.argsort(outcomes, kind="stable").reshape(1 << len(marginal), -1)

    def _value(self, wire: int) -> Array:
        return np.arange(self.size) >> self.bits[wire] & 1


def _moments(steps: Sequence[Turn | CNOT]) -> list[tuple[list[Turn], list[CNOT]]]:
    """Move each step as early as it can go, into turns of distinct wires followed by CNOTs."""
    moments: list[tuple[list[Turn], list[CNOT]]] = []
    latest: dict[int, int] = {}
    for step in steps:
        wires = step.wires if isinstance(step, CNOT) else (*step.controls, step.wire)
        moment = max(latest.get(wire, -1) for wire in wires)
        if isinstance(step, CNOT):
            moment = max(moment, 0)
        elif step.controls:  # stands alone
            moment = len(moments)
        else:
            moment += 1
            while moment < len(moments) and any(turn.controls for turn in moments[moment][0]):
                moment += 1
        if moment == len(moments):
            moments.append(([], []))
        if isinstance(step, CNOT):
            moments[moment][1].append(step)
        else:
            moments[moment][0].append(step)
        latest.update(dict.fromkeys(wires, moment))
    return moments


def _kron(high: Tensor, low: Tensor) -> Tensor:
    product = high[..., :, None, :, None] * low[..., None, :, None, :]
    return product.flatten(-2).flatten(-3, -2)
