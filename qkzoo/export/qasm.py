"""OpenQASM 2: a model's circuits, with the angles that one sample gives them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from qkzoo.errors import InputError
from qkzoo.export.capture import as_input, exact
from qkzoo.export.checking import EXACT, Report, require_agreement
from qkzoo.export.profiling import median_seconds
from qkzoo.files import atomic
from qkzoo.layers.probing import recording
from qkzoo.quantum import QuantumLayer, Quanvolution
from qkzoo.zoo import Classifier

HEADER = 'OPENQASM 2.0;\ninclude "qelib1.inc";\n// Written by qkzoo.'
# Of PennyLane's gates, those in the original qelib1.inc that every reader knows.
_GATES = {"rx": "RX", "ry": "RY", "rz": "RZ", "h": "Hadamard", "x": "PauliX", "cx": "CNOT"}


@dataclass(frozen=True)
class _Circuit:
    """A layer's gates and measurements, on wires 0, 1, ... of its register, and their values."""

    name: str
    register: str
    tape: Any
    wires: int
    values: Tensor

    def text(self) -> str:
        import pennylane as qml

        gates = self.tape.copy(measurements=[])
        program = qml.to_openqasm(gates, range(self.wires), rotations=False, measure_all=False)
        program = re.sub(r"(\(-?\d)e", r"\1.0e", program)  # The grammar has no 1e-07.
        lines = [line for line in program.splitlines() if "q[" in line]
        lines = lines or [f"qreg q[{self.wires}];"]
        sizes = [2 ** len(m.wires) if _is_probs(m) else 1 for m in self.tape.measurements]
        results = (
            f"// {' '.join(repr(measurement).split())} = {' '.join(f'{x:.8f}' for x in values)}"
            for measurement, values in zip(
                self.tape.measurements, self.values.split(sizes), strict=True
            )
        )
        body = (line.replace("q[", f"{self.register}[") for line in lines)
        return "\n".join([f"// {self.name}", *results, *body])


@torch.no_grad()
def export_circuits(
    model: Classifier, path: str | Path, sample: Tensor, tolerance: float | None = None
) -> Report:
    """Write the program that prepares each circuit's final state, unless it disagrees.

    Each circuit has a register of its own. Comments list its measurements and their values.

    Args:
        model: It is left as it is. OpenQASM has no noise, so the ideal circuits are written.
        path: The file, which is replaced only by one that agrees.
        sample: One raw input, without a batch axis.
        tolerance: Of the largest error in a measured value (1e-4).
    """
    if sample.shape != (shape := model.provenance.raw_shape):
        raise InputError(f"sample must have shape {shape}, not {tuple(sample.shape)}")
    circuits = _circuits(exact(model), as_input(model, sample[None]))
    with atomic(Path(path)) as scratch:
        program = "\n\n".join([HEADER, *(circuit.text() for circuit in circuits)])
        scratch.write_text(f"{program}\n", "utf-8", newline="\n")
        text = scratch.read_text("utf-8")
        layers = [_load(text, circuit.register, circuit.tape.measurements) for circuit in circuits]

        def run() -> Tensor:
            return torch.cat([layer(torch.zeros(1, 1)).flatten() for layer in layers])

        error = float((run() - torch.cat([circuit.values for circuit in circuits])).abs().max())
        require_agreement("largest", error, EXACT if tolerance is None else tolerance)
        return Report(scratch.stat().st_size, median_seconds(run), 1, error, error)


def _circuits(model: Classifier, inputs: Tensor) -> list[_Circuit]:
    names = {m: name for name, m in model.named_modules() if isinstance(m, QuantumLayer)}
    filters = [module for module in model.modules() if isinstance(module, Quanvolution)]
    for layer in names:
        layer.noise = None
    with recording([*names, *filters]) as received:
        if names:
            model(inputs)
    arrived: dict[QuantumLayer, Tensor] = {}
    for module, (first, *_) in received.items():
        if isinstance(module, Quanvolution):
            arrived[module.layer] = _central_window(first[0, 0], module.window)
        elif isinstance(module, QuantumLayer):
            arrived.setdefault(module, first.reshape(-1, first.shape[-1])[0])
    if not arrived:
        raise InputError(f"this {type(model).__name__} runs no circuit; use --format onnx")
    registers = [f"q{number}" for number in range(len(arrived))] if len(arrived) > 1 else ["q"]
    return [
        _Circuit(names[layer], register, *_basic(layer.tape(row)), _values(layer, row))
        for register, (layer, row) in zip(registers, arrived.items(), strict=True)
    ]


def _values(layer: QuantumLayer, row: Tensor) -> Tensor:
    values: Tensor = layer(row[None]).flatten()
    if not values.isfinite().all():
        raise InputError("the circuit's values are NaN; check the input for extreme values")
    return values


def _central_window(plane: Tensor, side: int) -> Tensor:
    padded = nn.functional.pad(plane, ((side - 1) // 2, side // 2) * 2)
    top, left = (length // 2 for length in plane.shape)
    return padded[top : top + side, left : left + side].flatten()


def _is_probs(measurement: Any) -> bool:
    return type(measurement).__name__ == "ProbabilityMP"


def _basic(tape: Any) -> tuple[Any, int]:
    """Rewrite a tape in ``_GATES``, and count its wires. Those that are numbers keep them."""
    import pennylane as qml

    labels = list(tape.wires)
    if not all(isinstance(label, Integral) and int(label) >= 0 for label in labels):
        (tape,), _ = qml.map_wires(tape, {label: number for number, label in enumerate(labels)})
    wires = int(max(tape.wires)) + 1
    everything = [qml.probs(range(wires))]
    measurements = [m for old in tape.measurements for m in ([old] if old.wires else everything)]
    known = {*_GATES.values(), "GlobalPhase"}
    try:
        (tape,), _ = qml.devices.preprocess.decompose(
            tape, lambda op: op.name in known, skip_initial_state_prep=False, error=ValueError
        )
    except ValueError as error:
        raise InputError(
            f"OpenQASM cannot hold this circuit ({str(error).partition(' not supported')[0]}); "
            "use --format onnx"
        ) from error
    gates = [op for op in tape.operations if op.name != "GlobalPhase"]
    return tape.copy(operations=gates, measurements=measurements, shots=None), wires


def _load(text: str, register: str, measurements: Sequence[Any]) -> QuantumLayer:
    """Read one register's gates back from the program, as a circuit that ignores its input."""
    import pennylane as qml

    gates = re.findall(rf"^(?!qreg)(\w+)(?:\((.*)\))? ({register}\[.*);$", text, re.MULTILINE)

    def circuit(inputs: Tensor) -> list[Any]:
        for name, angle, qubits in gates:
            wires = [int(wire) for wire in re.findall(r"\[(\d+)\]", qubits)]
            getattr(qml, _GATES[name])(*([float(angle)] if angle else []), wires=wires)
        return [qml.apply(measurement) for measurement in measurements]

    return QuantumLayer(circuit, {})
