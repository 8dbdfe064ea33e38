"""Merges the rotations of a wire into single gates, for the state vector."""

from collections.abc import Sequence
from dataclasses import dataclass

from qkzoo.quantum.circuit import CNOT, Gate, Rotation, X, Z
from qkzoo.quantum.engines.runs import Run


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
