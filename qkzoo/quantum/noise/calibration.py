"""A device's measured errors, turned into channels as Qiskit Aer's device model does."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from importlib.resources import files
from typing import Any, Self

import numpy as np
import yaml

from qkzoo.errors import InputError
from qkzoo.quantum.circuit import Array, pauli_basis, transfer_matrix

DEVICES = ("manila",)


@dataclass(frozen=True)
class Calibration:
    """A line of qubits. Wire i is qubit i modulo their number, and no swaps are added."""

    t1_us: tuple[float, ...]
    t2_us: tuple[float, ...]
    sx_error: tuple[float, ...]
    sx_ns: tuple[float, ...]
    p1_given_0: tuple[float, ...]
    p0_given_1: tuple[float, ...]
    cx_error: tuple[float, ...]  # from each qubit to the next
    cx_ns: tuple[float, ...]
    cx_back_ns: tuple[float, ...]

    @classmethod
    def parse(cls, device: str | Mapping[str, Any]) -> Self:
        """Read a shipped device's name, or a mapping from each field to a number or a list."""
        if device in DEVICES:
            device = yaml.safe_load(files(__package__).joinpath(f"{device}.yaml").read_text())
        names = [field.name for field in fields(cls)]
        if not isinstance(device, Mapping) or {*device, "cx_back_ns"} != set(names):
            raise InputError(
                f"noise.device must be {' or '.join(DEVICES)}, or a mapping of "
                f"{', '.join(names)}, got {device!r}"
            )
        given = {"cx_back_ns": device["cx_ns"], **device}
        return cls(**{name: _numbers(name, given[name]) for name in names})

    def readout(self, wire: int) -> tuple[float, float]:
        """Return P(1 given 0) and P(0 given 1)."""
        return _of(self.p1_given_0, wire), _of(self.p0_given_1, wire)

    def after_gate(self, wires: Sequence[int]) -> tuple[list[Array], list[list[Array]]]:
        """Return Kraus operators for after an SX or a CNOT: depolarising, then each relaxation.

        The depolarising makes up whatever part of the gate's error relaxation does not explain.
        """
        if len(wires) == 1:
            error, nanoseconds = _of(self.sx_error, wires[0]), _of(self.sx_ns, wires[0])
        else:
            link = min(min(wires) % len(self.t1_us), len(self.cx_error) - 1)
            times = self.cx_ns if wires[0] < wires[1] else self.cx_back_ns
            error, nanoseconds = self.cx_error[link], _of(times, link)
        relaxations = [self._relaxation(wire, nanoseconds / 1000) for wire in wires]
        size = 2 ** len(wires)
        process = np.prod([np.trace(transfer_matrix(kraus)) / 4 for kraus in relaxations])
        fidelity = (size * process + 1) / (size + 1)  # averaged over pure states
        strength = size * max(0, error - (1 - fidelity)) / (size * fidelity - 1 + 1e-300)
        share = min(strength / size**2, 1 / (size**2 - 1))  # of each Pauli error
        identity, *errors = pauli_basis(len(wires))
        unharmed = np.sqrt(max(0, 1 - share * len(errors))) * identity
        return [unharmed, *(np.sqrt(share) * pauli for pauli in errors)], relaxations

    def _relaxation(self, wire: int, microseconds: float) -> list[Array]:
        t1 = _of(self.t1_us, wire)
        excited = np.exp(-microseconds / t1)
        coherent = np.exp(-microseconds / min(_of(self.t2_us, wire), 2 * t1))
        return [
            np.diag([1, coherent]),
            np.diag([0, np.sqrt(max(0, excited - coherent**2))]),
            np.array([[0, np.sqrt(1 - excited)], [0, 0]]),
        ]


def _of(values: tuple[float, ...], wire: int) -> float:
    return values[wire % len(values)]


def _numbers(name: str, given: Any) -> tuple[float, ...]:
    low, high = (1e-9, np.inf) if name.endswith("_us") else (0, np.inf if "_ns" in name else 1)
    try:
        values = np.array(given, float, ndmin=1)
    except (TypeError, ValueError):
        values = np.empty(0)
    if values.ndim > 1 or not len(values) or not ((low <= values) & (values <= high)).all():
        raise InputError(
            f"noise.device.{name} must hold numbers from {low} to {high}, got {given!r}"
        )
    return tuple(values.tolist())
