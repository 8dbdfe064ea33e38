"""Runs of one-qubit gates, fused into products of real 4 x 4 factors.

The Pauli engine's factors are transfer matrices. The state vector's are quaternion products
(``spin``), and the first column (w, x, y, z) of the result stands for w - i (x X + y Y + z Z).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import groupby
from typing import Any

import numpy as np
import torch
from torch import Tensor

from qkzoo.quantum.circuit import (
    Array,
    Circuit,
    Gate,
    Rotation,
    columns_of,
    constant_matrix,
    rotation_parts,
)
from qkzoo.quantum.constant import Constant
from qkzoo.quantum.engines.tiles import FACTOR, FIXED, RUN, VARIABLE, Factors


@dataclass(frozen=True)
class Run:
    """Gates on one wire. With ``vector``, only their effect on that vector is wanted."""

    gates: tuple[Gate, ...]
    vector: tuple[float, ...] | None = None

    @property
    def varies(self) -> bool:
        return any(map(columns_of, self.gates))


class Products:
    """The product of each run, as tables for the kernels and as a torch function."""

    def __init__(self, runs: Sequence[Run], circuit: Circuit, spin: bool) -> None:
        self.circuit, self.spin = circuit, spin
        self._constants: dict[float, int] = {}  # their columns follow the circuit's
        self._matrices: dict[tuple[int, ...], int] = {}  # each is the columns of 16 entries
        self._identity = self._matrix(np.eye(4))
        rows = []
        factors: list[tuple[Any, ...]] = []
        for run in runs:
            first = len(factors)
            factors += self._factors(run)
            width = 4 if run.vector is None else 1
            rows.append((first, len(factors), width, circuit.per_sample(run.gates)))
        self.runs, self.factors = np.array(rows, RUN), np.array(factors, FACTOR)
        self.longest = int(np.max(self.runs["last"] - self.runs["first"], initial=1))
        constants, matrices = np.array(list(self._constants)), np.array(list(self._matrices))
        firsts: dict[tuple[int, float], int] = {}
        waves = np.array([firsts.setdefault(f[2:], i) for i, f in enumerate(factors)], np.int64)
        self.tables = Factors(
            self.runs, self.factors, waves, matrices, constants, self.longest, spin
        )

    def __call__(self, batched: Tensor, shared: Tensor) -> Tensor:
        """Return (B, runs, 4, 4), or (1, runs, 4, 4) when no run depends on the sample."""
        constants, matrices, columns, scales, cos, sin = (t.like(shared) for t in self._padded)
        values = torch.cat([shared, constants])[None]
        if self.runs["per_sample"].any():
            values = torch.cat([batched, values.expand(batched.shape[0], -1)], dim=1)
        angles = (values[:, columns] * scales)[..., None, None]
        factors = values[:, matrices] + cos * angles.cos() + sin * angles.sin()  # (B, R, L, 4, 4)
        while (length := factors.shape[2]) > 1:
            pairs = factors[:, :, 1::2] @ factors[:, :, : length - 1 : 2]
            factors = torch.cat([pairs, factors[:, :, -1:]], dim=2) if length % 2 else pairs
        return factors[:, :, 0]

    @cached_property
    def _padded(self) -> list[Constant]:
        """The factors as (runs, longest) tables, padded with the identity."""
        spare = self.circuit.batched + self.circuit.shared  # a constant, for factors with no angle
        factors = np.append(self.factors, np.array([(FIXED, self._identity, spare, 0)], FACTOR))
        places = self.runs["first"][:, None] + np.arange(self.longest)
        factors = factors[np.where(places < self.runs["last"][:, None], places, -1)]
        parts = np.zeros((VARIABLE + 1, 3, 4, 4))
        parts[1:4] = [rotation_parts(axis, self.spin) for axis in (1, 2, 3)]
        parts = parts[factors["kind"]]
        skipped = 0 if self.runs["per_sample"].any() else self.circuit.batched
        matrices = self.tables.matrices[factors["matrix"]].reshape(*factors.shape, 4, 4) - skipped
        tables = [self.tables.constants, matrices, factors["column"] - skipped, factors["scale"]]
        return [Constant(table) for table in [*tables, parts[:, :, 1], parts[:, :, 2]]]

    def _factors(self, run: Run) -> list[tuple[Any, ...]]:
        spare = self.circuit.batched + self.circuit.shared
        parts: list[Gate | Array] = [
            gate if columns_of(gate) else constant_matrix(gate, self.spin) for gate in run.gates
        ]
        if run.vector not in (None, (1, 0, 0, 0)):
            parts.insert(0, np.outer(np.array(run.vector), [1, 0, 0, 0]))
        factors: list[tuple[Any, ...]] = []
        for fixed, stretch in groupby(parts, key=lambda part: isinstance(part, np.ndarray)):
            group: list[Any] = list(stretch)
            if fixed:
                factors.append((FIXED, self._matrix(reduce(np.matmul, group[::-1])), spare, 0))
                continue
            for gate in group:
                if isinstance(gate, Rotation):
                    matrix = self._matrix(rotation_parts(gate.axis, self.spin)[0])
                    factors.append((gate.axis, matrix, gate.column, gate.scale / (1 + self.spin)))
                else:
                    matrix = self._matrices.setdefault(gate.columns, len(self._matrices))
                    factors.append((VARIABLE, matrix, spare, 0))
        return factors

    def _matrix(self, matrix: Array) -> int:
        first, known = self.circuit.batched + self.circuit.shared, self._constants
        columns = tuple(first + known.setdefault(x, len(known)) for x in matrix.ravel().tolist())
        return self._matrices.setdefault(columns, len(self._matrices))
