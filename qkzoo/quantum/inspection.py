"""One sample's circuit, as PennyLane's tape, as counts and as a drawing."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import pennylane as qml
from torch import Tensor

from qkzoo.quantum.compiler.source import Source
from qkzoo.quantum.compiler.tracing import Signature, eager, first_rehearsal
from qkzoo.quantum.noise.channels import expanded, with_noise
from qkzoo.quantum.noise.model import Noise


def tape_of(source: Source, sample: Tensor, weights: Mapping[str, Tensor], noise: Noise) -> Any:
    """Return the tape for a sample (1, features), with numpy parameters and no batch axis."""
    with eager():
        shape, _ = first_rehearsal(source, Signature.of(sample, weights))
        plain = {name: weight.detach().cpu() for name, weight in weights.items()}
        tape, _ = source.tape(sample.detach().cpu().reshape(shape), plain)
        tapes, _ = source.transformed(tape)
        tape = tapes[0] if len(tapes) == 1 else tape
        if tape.batch_size == 1:
            (tape,), _ = qml.transforms.broadcast_expand(tape)
        tape = tape.copy(operations=with_noise(tape.operations, source.wires(tape), noise))
        (tape,), _ = qml.transforms.convert_to_numpy_parameters(tape)
    return tape


def count_gates(tape: Any) -> tuple[dict[str, int], int]:
    """Return the number of gates of each name, and the depth, with templates expanded."""
    gates = [op for op in expanded(tape.operations) if not isinstance(op, qml.Barrier)]
    depths: dict[Any, int] = {}
    for op in gates:
        depth = 1 + max((depths.get(wire, 0) for wire in op.wires), default=0)
        depths.update(dict.fromkeys(op.wires, depth))
    return dict(Counter(op.name for op in gates)), max(depths.values(), default=0)


def drawing(source: Source, tape: Any, decimals: int | None) -> str:
    tape = tape.copy(operations=expanded(tape.operations))
    wires = source.wires(tape)
    return str(qml.drawer.tape_text(tape, wires, decimals=decimals, show_matrices=False))
