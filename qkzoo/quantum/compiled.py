"""A traced circuit, run by whichever engine is cheapest for the batch."""

import math
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from qkzoo._native.eager import is_recording
from qkzoo._native.torch_internals import assert_on_device
from qkzoo.errors import InputError
from qkzoo.quantum.circuit import CNOT, Circuit, Rotation
from qkzoo.quantum.compiler.source import Layout
from qkzoo.quantum.compiler.tracing import Trace
from qkzoo.quantum.engines.pauli.engine import Pauli, pauli_plans
from qkzoo.quantum.engines.statevector.engine import StateVector
from qkzoo.quantum.memory import CPU, fits, require_memory

Engine = StateVector | Pauli

_TYPICAL_BATCH = 64  # for a graph that must serve every batch size
_MOST_PAULI_OUTPUTS = 2**15
_CACHED_OUTPUTS = 2**19
_OUTPUT_BYTES = 16  # a kernel sums in float64, and the result is a copy


def engines_for(circuit: Circuit) -> list[Engine]:
    """Return each engine that can run the circuit, whether or not it fits in memory."""
    gates = circuit.effective
    engines: list[Engine] = []
    rival = math.inf
    if all(isinstance(gate, Rotation | CNOT) for gate in gates):
        engines.append(StateVector(circuit))
        if fits(8 * engines[0].entries, CPU):
            rival = engines[0].time(1)
        # In the Pauli basis, a gate under k controls is 2^k rotations.
        if any(isinstance(gate, Rotation) and len(gate.controls) > 6 for gate in gates):
            return engines
    if circuit.outputs <= _MOST_PAULI_OUTPUTS:
        return [*engines, *pauli_plans(circuit, rival)]
    if not engines:
        raise MemoryError(
            f"a circuit with noise has at most {_MOST_PAULI_OUTPUTS} outputs, "
            f"got {circuit.outputs}; measure fewer wires"
        )
    return engines


class Compiled:
    def __init__(self, trace: Trace, itemsize: int, dropout: float, portable: bool) -> None:
        self.trace, self.dropout, self.portable = trace, dropout, portable
        engines = engines_for(trace.circuit)
        require_memory(min(engine.entries for engine in engines) * itemsize, CPU, "this circuit")
        self.engines = [engine for engine in engines if fits(engine.entries * itemsize, CPU)]

    def engine(self, samples: int) -> Engine:
        return min(self.engines, key=lambda engine: engine.time(samples))

    def describe(self, samples: int) -> str:
        return self.engine(samples).name

    def __call__(
        self, inputs: Tensor, weights: Mapping[str, Tensor], shots: int | None
    ) -> tuple[Tensor, Layout]:
        trace, recording = self.trace, is_recording()
        engine = self.engine(_TYPICAL_BATCH if recording else len(inputs))
        outputs = trace.circuit.outputs
        # A dense observable has more words than the state has entries: sum them while in cache.
        dense = len(trace.circuit.words) > engine.entries and not recording
        if dense and len(inputs) > (size := max(_TYPICAL_BATCH, _CACHED_OUTPUTS // outputs)):
            parts = [self(part, weights, shots)[0] for part in inputs.split(size)]
            return torch.cat(parts), trace.layout
        if not recording:
            needed = len(inputs) * outputs * _OUTPUT_BYTES
            require_memory(needed, inputs.device, "this batch's result", "pass fewer samples")
        batched, shared, start, extras = trace.values(inputs, list(weights.values()))
        conditions, coefficients = extras[: len(trace.messages)], extras[len(trace.messages) :]
        if not recording:
            _check(conditions, trace.messages)
        raw = engine(batched, shared, start, self.portable or recording or not inputs.is_cpu)
        if trace.mixed is not None:
            raw = torch.lerp(raw, trace.mixed.like(raw), self.dropout)
        return trace.postprocessing(raw, shots, *coefficients), trace.layout


def _check(conditions: Sequence[Tensor], messages: Sequence[str]) -> None:
    for condition, message in zip(conditions, messages, strict=True):
        if not condition.is_cpu:  # without waiting for the device
            assert_on_device(condition.all(), message)
        elif not condition.all():
            raise InputError(message)
