"""Makes the no-entanglement twin of any quantum function, and says when it would be unfair."""

from collections.abc import Callable, Iterable, Iterator
from copy import copy
from typing import Any

import pennylane as qml
import torch
from torch import Tensor

from qkzoo.errors import InputError, one_line
from qkzoo.quantum.cache import Prepared, TraceCache
from qkzoo.quantum.compiler.randomness import GLOBAL_GENERATORS, rewound
from qkzoo.quantum.compiler.source import Source
from qkzoo.quantum.compiler.tracing import eager, first_rehearsal
from qkzoo.quantum.encoding import encoding_at, signature_of
from qkzoo.quantum.layer import QuantumLayer
from qkzoo.quantum.noise.channels import expanded, split_layers
from qkzoo.quantum.noise.model import Noise

# These may name several wires, and never join them.
_SEPARABLE = (qml.Barrier, qml.BasisState, qml.GlobalPhase, qml.Identity, qml.Snapshot, qml.WireCut)
_PAULIS = {"X": qml.X, "Y": qml.Y, "Z": qml.Z}
_UNCHANGED = 1e-5  # more than rounding moves an output


class Unentangled:
    """A quantum function without its multi-wire gates, and with every wire measured.

    It takes the same weights. It returns the function's own measurements, and then those of
    single wires: without them, an input could reach no output once the gates are gone.
    """

    def __init__(self, qnode: Callable[..., Any]) -> None:
        self.function = Source(qnode).function
        self.__name__ = f"{getattr(self.function, '__name__', 'circuit')} without entanglement"

    def __call__(self, inputs: Tensor, **weights: Tensor) -> list[Any]:
        with qml.QueuingManager.stop_recording():
            source = Source(self.function)
            tape, _ = source.tape(inputs, weights)
            wires = source.wires(tape)
            kept = list(_without_entanglers(tape.operations, wires))
            measurements = [*tape.measurements, *_single_wires(tape.measurements, wires)]
        for op in kept:
            qml.apply(op)
        return [qml.apply(measurement) for measurement in measurements]


def unentangled(qnode: Callable[..., Any]) -> Callable[..., Any]:
    """Return a function's twin. A QNode's keeps its device, shots and transforms."""
    if not isinstance(qnode, qml.QNode):
        return Unentangled(qnode)
    twin: Any = copy(qnode)
    twin.func = Unentangled(qnode)
    return twin  # type: ignore[no-any-return]


def entangles(layer: QuantumLayer, length: int) -> bool:
    """Whether the twin would lack any gate of a circuit that takes this many inputs."""
    with eager(), rewound(GLOBAL_GENERATORS):
        _, tape = first_rehearsal(Source(layer.qnode), signature_of(layer, length))
        return any(map(_joins_wires, _gates(tape.operations)))


def why_unfair(layer: QuantumLayer, length: int) -> str | None:
    """Say why the twin of a circuit of this many inputs would be no fair control, if it is not."""
    if (wires := encoding_at(layer, length).amplitude_wires) > 1:
        return f"its circuit encodes the inputs as amplitudes, which entangles {wires} wires"
    signature, twin = signature_of(layer, length), Unentangled(layer.qnode)
    sample, weights = signature.example(seed=0)

    def prepare(function: Callable[..., Any]) -> Prepared:
        return TraceCache(Source(function)).get(sample[None], weights, Noise(), "auto", None)

    with eager(), rewound(GLOBAL_GENERATORS):
        try:
            if cause := (prepared := prepare(twin)).fallback_cause:
                return f"its circuit cannot be traced: it {cause}"
            lost = _ignored_inputs(prepared, range(length))
            if lost:  # Those that the circuit itself ignores are no loss.
                lost = sorted({*lost} - {*_ignored_inputs(prepare(twin.function), lost)})
        except (ValueError, MemoryError) as error:
            return f"its circuit fails on made-up inputs ({one_line(error)})"
    if lost:
        return f"inputs[{lost[0]}] reaches a measurement only through multi-wire gates"
    return None


def _ignored_inputs(circuit: Prepared, positions: Iterable[int]) -> list[int]:
    """Return those of some inputs that change no output, under random weights."""
    sample, weights = circuit.signature.example(seed=0)
    positions = list(positions)

    def unchanged(before: Tensor, after: Tensor) -> list[int]:
        rows = before.repeat(1 + len(positions), 1)  # Each row but the first has one change.
        rows[range(1, len(rows)), positions] = after[positions]
        outputs, _ = circuit.runner(rows, weights, None)
        same = (outputs[1:] - outputs[0]).abs().amax(1) <= _UNCHANGED
        return [position for position, is_same in zip(positions, same, strict=True) if is_same]

    try:
        return unchanged(sample, sample + 2)
    except InputError:  # A basis state takes nothing but bits.
        return unchanged(torch.zeros_like(sample), torch.ones_like(sample))


def _without_entanglers(operations: list[Any], wires: list[Any]) -> Iterator[Any]:
    """Barriers mark where the layers ended, so that a noise model acts as often as before."""
    for layer, is_complete in split_layers(list(_gates(operations))):
        yield from (op for op in layer if not _joins_wires(op))
        if is_complete and not any(isinstance(op, qml.Barrier) for op in layer[-1:]):
            yield qml.Barrier(wires)


def _gates(operations: Iterable[Any]) -> Iterator[Any]:
    """Replace templates, PennyLane's or the user's, by their gates. A named gate stays whole."""
    for op in operations:
        is_whole = isinstance(op, qml.ops.Controlled | qml.MottonenStatePreparation)
        for part in [op] if is_whole else expanded([op]):
            is_users = not type(part).__module__.startswith("pennylane")
            if is_users and len(part.wires) > 1 and part.has_decomposition:
                yield from _gates(part.decomposition())
            elif isinstance(part, qml.PauliRot):
                yield _without_identities(part)
            else:
                yield part


def _without_identities(rotation: Any) -> Any:
    word = rotation.hyperparameters["pauli_word"]
    wires = [wire for wire, letter in zip(rotation.wires, word, strict=True) if letter != "I"]
    if not wires:
        return qml.GlobalPhase(rotation.data[0] / 2)
    return qml.PauliRot(rotation.data[0], word.replace("I", ""), wires)


def _joins_wires(op: Any) -> bool:
    """A gate that depends on another wire's measurement is a controlled gate by another name."""
    conditions = op.meas_val.wires if isinstance(op, qml.ops.Conditional) else ()
    return len({*op.wires, *conditions}) > 1 and not isinstance(op, _SEPARABLE)


def _single_wires(measurements: list[Any], wires: list[Any]) -> list[Any]:
    """Measure each wire in every basis that the circuit measures in, unless it does so already."""
    bases: set[str] = set()
    covered: set[tuple[Any, str]] = set()
    for measurement in measurements:
        words = getattr(measurement.obs, "pauli_rep", None) or ()
        letters = {letter for word in words for letter in word.values()} or {"Z"}
        bases |= letters
        is_mean = isinstance(measurement, qml.measurements.ExpectationMP)
        if isinstance(measurement, qml.measurements.ProbabilityMP):
            known = letters if measurement.obs is None else _PAULIS  # It has turned these wires.
            covered |= {(wire, letter) for wire in measurement.wires for letter in known}
        elif is_mean and len(words) == len(measurement.wires) == 1:
            covered |= {(measurement.wires[0], letter) for letter in letters}
    return [
        qml.expval(_PAULIS[letter]([wire]))
        for wire in wires
        for letter in sorted(bases)
        if (wire, letter) not in covered
    ]
