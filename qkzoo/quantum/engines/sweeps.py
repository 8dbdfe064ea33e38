"""Plans the state-vector kernel: each fused gate becomes sweeps over pairs of amplitudes.

CNOTs move no data. They change the frame: which index bits flip with a wire, and which parity
of index bits is the wire's value. A set of rows to visit is then an affine space over GF(2).
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import count, groupby
from operator import xor

import numpy as np

from qkzoo.quantum.circuit import CNOT, Array, Circuit, Gate, Rotation, Word, X, Y, Z
from qkzoo.quantum.engines.gate_kernel import PHASES, SWEEP, TERM, WORD, Sweeps
from qkzoo.quantum.engines.runs import Run
from qkzoo.quantum.engines.simd import LANES

PHASE_PASSES = 16  # a stretch of more diagonal gates than this is cheaper as one pass


@dataclass(frozen=True)
class Turn:
    """Consecutive rotations of one wire under the same controls."""

    rotations: tuple[Rotation, ...]

    @property
    def wire(self) -> int:
        return self.rotations[0].wire

    @property
    def controls(self) -> tuple[int, ...]:
        return self.rotations[0].controls

    @property
    def axis(self) -> int:
        """The axis that all rotations share, or 0."""
        axes = {rotation.axis for rotation in self.rotations}
        return axes.pop() if len(axes) == 1 else 0

    @property
    def is_diagonal(self) -> bool:
        """Whether it is one or two phases, each signed by a parity."""
        return self.axis == Z and len(self.controls) <= 1

    @property
    def run(self) -> Run:
        return Run(self.rotations, vector=(1, 0, 0, 0))


def fuse(gates: Sequence[Gate]) -> list[Turn | CNOT]:
    """Merge rotations. Each waits for others on its wire while it commutes with what passes."""
    fused: list[Turn | CNOT] = []
    waiting: dict[int, list[Rotation]] = {}

    def release(wire: int, unless_about: int) -> None:
        if any(rotation.axis != unless_about for rotation in waiting.get(wire, ())):
            fused.append(Turn(tuple(waiting.pop(wire))))

    for gate in gates:
        if isinstance(gate, CNOT):
            release(gate.control, Z)
            release(gate.target, X)
            fused.append(gate)
        elif isinstance(gate, Rotation) and gate.controls:
            for wire in gate.controls:
                release(wire, Z)
            release(gate.wire, gate.axis)
            last = fused[-1] if fused else None
            if isinstance(last, Turn) and (*last.controls, last.wire) == gate.wires:
                fused[-1] = Turn((*last.rotations, gate))
            else:
                fused.append(Turn((gate,)))
        elif isinstance(gate, Rotation):
            waiting.setdefault(gate.wire, []).append(gate)
        else:
            raise TypeError(f"a state vector cannot hold the result of {gate}")
    return fused + [Turn(tuple(rotations)) for rotations in waiting.values()]


class Frame:
    """Where the amplitudes lie as gates pass. An index's lowest ``lane_bits`` are its lane."""

    def __init__(self, wires: Sequence[int], prepared: int, lane_bits: int) -> None:
        self.lane_bits = lane_bits
        self.bits = max(len(wires) - lane_bits, 0)  # of a row's number
        self.flips = {wire: 1 << bit for bit, wire in enumerate(wires)}
        self.reads = dict(self.flips)
        # A basis of the rows that can be non-zero so far. Early gates have few to visit.
        self.support = [1 << bit for bit in range(prepared - lane_bits)]

    def cnot(self, gate: CNOT) -> None:
        self.flips[gate.control] ^= self.flips[gate.target]
        self.reads[gate.target] ^= self.reads[gate.control]

    def split(self, mask: int) -> tuple[int, int]:
        """Return a mask's part in the row number, and its part in the lane number."""
        return divmod(mask, 1 << self.lane_bits)

    def pairs(self, turn: Turn) -> Iterator[tuple[int, list[int], Array]]:
        """Yield affine spaces (origin, basis) that hold one row of each pair that a gate mixes.

        With each come the lanes' signs: 1 where the wire is 0, -1 where it is 1, 0 to stand still.
        """
        flip, _ = self.split(self.flips[turn.wire])
        read, _ = self.split(self.reads[turn.wire])
        new = reduce(lambda rest, vector: min(rest, rest ^ vector), reversed(self.support), flip)
        if new:
            self.support = sorted([new, *(min(vector, vector ^ new) for vector in self.support)])
        basis = self.support
        if flip:
            basis, _ = _halve(basis, read if _odd(read & flip) else flip & -flip)
        spaces = [(0, np.ones(LANES))]
        for wire in (*turn.controls, turn.wire):
            rows, lanes = self.split(self.reads[wire])
            basis, across = _halve(basis, rows)
            if across:
                spaces += [(origin ^ across, signs) for origin, signs in spaces]
            effect = np.array([1, -1] if wire == turn.wire else [0, 1])
            spaces = [
                (origin, signs * effect[_lane_parities(lanes) ^ _odd(origin & rows)])
                for origin, signs in spaces
            ]
            spaces = [(origin, signs) for origin, signs in spaces if signs.any()]
        for origin, signs in spaces:
            yield origin, basis, signs

    def phases(self, turn: Turn) -> Iterator[tuple[int, float, tuple[int, int]]]:
        """Yield a diagonal gate's terms: a column or -1, turns per unit of it, and a parity."""
        read = self.reads[turn.wire]
        for rotation in turn.rotations:
            column = -1 if rotation.column is None else rotation.column
            turns = rotation.scale / (4 * np.pi) / 2 ** len(turn.controls)
            yield column, turns, self.split(read)
            for control in turn.controls:
                yield column, -turns, self.split(read ^ self.reads[control])

    def masks(self, word: Word) -> tuple[int, int]:
        """Return the index bits that a word flips, and those whose parity gives its sign."""
        flip = reduce(xor, (self.flips[wire] for wire, letter in word if letter != Z), 0)
        return flip, reduce(xor, (self.reads[wire] for wire, letter in word if letter != X), 0)

    def outcomes(self, wires: Sequence[int]) -> list[int]:
        """Return what each index bit contributes, by XOR, to the outcome of measuring wires."""
        return [
            sum((self.reads[wire] >> bit & 1) << place for place, wire in enumerate(wires[::-1]))
            for bit in range(self.bits + self.lane_bits)
        ]


def plan_sweeps(
    circuit: Circuit, steps: Sequence[Turn | CNOT], wires: Sequence[int], wide: bool
) -> Sweeps:
    """Lay out the kernel's tables. ``wires`` take the index bits from the lowest up."""
    frame = Frame(wires, len(circuit.prepared), LANES.bit_length() - 1 if wide else 0)
    sweeps: list[tuple[int, ...]] = []
    terms: list[tuple[int, float, int, int]] = []
    words, signs, term_lanes = [], [], []
    bases: list[int] = []
    runs = count()
    for diagonal, group in groupby(steps, lambda step: isinstance(step, CNOT) or step.is_diagonal):
        stretch, first = list(group), len(terms)
        passes = sum(0.5 ** len(step.controls) for step in stretch if isinstance(step, Turn))
        merged = diagonal and passes >= PHASE_PASSES
        for step in stretch:
            if isinstance(step, CNOT):
                frame.cnot(step)
                continue
            run, flip = next(runs), frame.split(frame.flips[step.wire])
            if merged:
                for column, turns, (rows, lanes) in frame.phases(step):
                    terms.append((column, turns, rows, 0))
                    term_lanes.append(lanes)
                continue
            for origin, basis, pattern in frame.pairs(step):
                sweeps.append(
                    (run, step.axis, origin, len(bases), len(basis), *flip, step.run.varies)
                )
                bases += [*basis, 0]  # the walk reads one step past its last row
                signs.append(pattern)
        if merged:
            sweeps.append((first, PHASES, len(terms), 0, frame.bits, 0, 0, True))
            signs.append(np.ones(LANES))
    term_table = np.array(terms, TERM)
    term_table["signs"] = len(signs) + np.array(term_lanes, int)
    signs += [(-1.0) ** _lane_parities(lanes) for lanes in range(LANES)]
    for word in circuit.words:
        flip, (rows, lanes) = map(frame.split, frame.masks(word))
        ys = sum(letter == Y for _, letter in word)  # the word is (-i)^ys Z..Z X..X
        words.append((*flip, rows, ys % 2, len(signs)))
        pattern = (-1.0) ** (_lane_parities(lanes) + ys // 2)
        signs += [pattern, -pattern]
    outcomes = np.zeros((len(circuit.marginals), frame.bits + frame.lane_bits + 1), np.int64)
    for row, marginal in zip(outcomes, circuit.marginals, strict=True):
        row[:] = [*frame.outcomes(marginal), 0]
    return Sweeps(
        np.array(sweeps, SWEEP),
        np.array(bases, np.int64),
        np.array(signs, float).reshape(-1, LANES),
        term_table,
        np.array(words, WORD),
        outcomes,
        np.array([1 << len(marginal) for marginal in circuit.marginals], np.int64),
        1 << frame.bits,
        1 << len(circuit.prepared),
    )


def _halve(basis: list[int], mask: int) -> tuple[list[int], int]:
    """Return a basis of the vectors that are even under ``mask``, and an odd vector or 0."""
    across = next((vector for vector in basis if _odd(vector & mask)), 0)
    return [v ^ across if _odd(v & mask) else v for v in basis if v != across], across


def _odd(number: int) -> int:
    return number.bit_count() & 1


def _lane_parities(mask: int) -> Array:
    return np.array([_odd(lane & mask) for lane in range(LANES)])
