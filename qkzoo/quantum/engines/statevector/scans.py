"""Plans the state-vector kernel: each fused gate becomes scans over pairs of amplitudes.

Consecutive scans form a stage if the state splits into parts that none of them reaches out of.
A part then passes through the whole stage on one thread, while it lies in that core's cache.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count, groupby

import numpy as np

from qkzoo._native.vector import LANES
from qkzoo.quantum.circuit import CNOT, Array, Circuit, Word, Y
from qkzoo.quantum.engines.statevector import gate_kernel as kernel
from qkzoo.quantum.engines.statevector.frame import Frame, echelon, lane_parities, reduced
from qkzoo.quantum.engines.statevector.gate_kernel import PART, PHASES, TAG, Scans
from qkzoo.quantum.engines.statevector.measure_kernel import BLOCK
from qkzoo.quantum.engines.statevector.turns import Turn

PHASE_PASSES = 16  # a stretch of more diagonal gates than this is cheaper as one pass
_PART_BITS = PART.bit_length() - 1
_NEIGHBOURS = (1, 2, 4, 8, 16)  # a part holds whole stretches of memory, which a core reads ahead


@dataclass(frozen=True)
class _Scan:
    run: int
    axis: int
    origin: int
    basis: Sequence[int] = ()
    flip: tuple[int, int] = (0, 0)
    varies: bool = True


def plan_scans(
    circuit: Circuit, steps: Sequence[Turn | CNOT], wires: Sequence[int], wide: bool
) -> Scans:
    """Lay out the kernel's tables. ``wires`` take the index bits from the lowest up."""
    frame = Frame(wires, len(circuit.prepared), LANES.bit_length() - 1 if wide else 0)
    tables = _Tables(frame)
    for stage, within in _stages(list(tables.evolve(steps)), frame.bits):
        tables.add_stage(stage, within)
    tables.add_words(circuit.words)
    column = len(circuit.words)
    for marginal in circuit.marginals:
        tables.add_marginal(marginal, column)
        column += 1 << len(marginal)
    return Scans(
        np.array([*tables.stages, len(tables.scans)], np.int64),
        np.array(tables.scans, kernel.SCAN),
        np.array(tables.bases, np.int64),
        np.array(tables.signs, float),
        np.array(tables.terms, kernel.TERM),
        np.array(tables.families, kernel.FAMILY),
        np.array(tables.words, kernel.WORD),
        np.array(tables.marginals, kernel.MARGINAL),
        1 << frame.bits,
        1 << len(circuit.prepared),
    )


class _Tables:
    def __init__(self, frame: Frame) -> None:
        self.frame = frame
        self.stages: list[int] = []
        self.scans: list[tuple[int, ...]] = []
        self.bases: list[int] = []
        # The parity of each lane under each mask, then their negatives, then each scan's own.
        self.signs: list[Array] = [
            sign * (-1.0) ** lane_parities(mask) for sign in (1, -1) for mask in range(LANES)
        ]
        self.terms: list[tuple[int, float, int, int]] = []
        self.families: list[tuple[int, ...]] = []
        self.words: list[tuple[int, ...]] = []
        self.marginals: list[tuple[int, ...]] = []

    def evolve(self, steps: Sequence[Turn | CNOT]) -> Iterator[_Scan]:
        """Move the frame through the gates, and yield their scans."""
        frame, runs = self.frame, count()
        for diagonal, group in groupby(steps, lambda s: isinstance(s, CNOT) or s.is_diagonal):
            stretch, first = list(group), len(self.terms)
            passes = sum(0.5 ** len(step.controls) for step in stretch if isinstance(step, Turn))
            merged = diagonal and passes >= PHASE_PASSES
            for step in stretch:
                if isinstance(step, CNOT):
                    frame.cnot(step)
                    continue
                run, flip = next(runs), frame.split(frame.flips[step.wire])
                if merged:
                    self.terms += frame.phases(step)
                    continue
                for origin, basis, pattern in frame.pairs(step):
                    self.signs.append(pattern)
                    yield _Scan(run, step.axis, origin, basis, flip, step.run.varies)
            if merged:
                self.signs.append(np.ones(LANES))
                yield _Scan(first, PHASES, len(self.terms))

    def add_stage(self, stage: Sequence[_Scan], within: Sequence[int]) -> None:
        """Add scans whose parts are the cosets of the span of ``within``."""
        taken = {vector.bit_length() - 1 for vector in within}
        free = [bit for bit in range(self.frame.bits) if bit not in taken]

        def tagged(row: int) -> int:
            coset = reduced(row, within)
            return row | sum((coset >> bit & 1) << TAG + place for place, bit in enumerate(free))

        self.stages.append(len(self.scans))
        for scan in stage:
            origin, basis = scan.origin, scan.basis
            if free and scan.axis != PHASES:
                origin, basis = tagged(origin), echelon(map(tagged, basis))
            walk = (*self._add_basis(basis), len(basis))
            self.scans.append((scan.run, scan.axis, origin, *walk, *scan.flip, scan.varies))

    def add_words(self, words: Sequence[Word]) -> None:
        families = defaultdict(list)
        for column, word in enumerate(words):
            flip, (rows, lanes) = map(self.frame.split, self.frame.masks(word))
            ys = sum(letter == Y for _, letter in word)  # the word is (-i)^ys Z..Z X..X
            families[*flip, ys % 2].append((column, rows, lanes + LANES * (ys // 2 % 2)))
        for masks, family in families.items():
            span = min(4 ** (len(family).bit_length() // 2), BLOCK, 1 << self.frame.bits)
            self.families.append((*masks, span, len(self.words), len(self.words) + len(family)))
            self.words += family

    def add_marginal(self, wires: Sequence[int], column: int) -> None:
        frame, lanes = self.frame, len(self.bases)
        self.bases += [frame.outcome(wires, lane % (1 << frame.lane_bits)) for lane in range(LANES)]
        rows = [1 << bit for bit in range(frame.bits)]
        basis = echelon(row | frame.outcome(wires, row << frame.lane_bits) << TAG for row in rows)
        first, untagged = self._add_basis(basis)
        self.marginals.append((column, lanes, first, 1 << untagged))

    def _add_basis(self, basis: Sequence[int]) -> tuple[int, int]:
        """Return where a basis begins, and how many of its vectors have no tag."""
        first = len(self.bases)
        self.bases += [*basis, 0]  # a walk reads one step past its last row
        return first, sum(not vector >> TAG for vector in basis)


def _stages(scans: Sequence[_Scan], bits: int) -> Iterator[tuple[list[_Scan], list[int]]]:
    """Yield stages, each with a basis of the rows in its first part."""

    def filled(within: list[int]) -> list[int]:
        for bit in range(bits):
            if len(within) < _PART_BITS:
                within = echelon([1 << bit], within)
        return within

    start = list(_NEIGHBOURS[:bits])
    stage, within = list[_Scan](), start
    for scan in scans:
        wider = echelon(scan.flip[:1], within)
        if stage and (len(wider) > _PART_BITS or PHASES in (scan.axis, stage[0].axis)):
            yield stage, filled(within)
            stage, wider = [], echelon(scan.flip[:1], start)
        stage.append(scan)
        within = wider
    if stage:
        yield stage, filled(within)
