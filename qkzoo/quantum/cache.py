"""Keeps a circuit's traces, and traces again when what they were made from has changed."""

import threading
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import pennylane as qml
from torch import Tensor

from qkzoo._native.eager import is_recording
from qkzoo._native.torch_internals import without_torch_function
from qkzoo.quantum.circuit import UncompilableError
from qkzoo.quantum.compiled import Compiled
from qkzoo.quantum.compiler.batching import mixes_samples, parameters_of
from qkzoo.quantum.compiler.randomness import (
    DRAWS,
    GLOBAL_GENERATORS,
    PYTHONS_GENERATOR,
    draws_from_python,
    rewound,
)
from qkzoo.quantum.compiler.snapshot import Snapshot
from qkzoo.quantum.compiler.source import Source
from qkzoo.quantum.compiler.tracing import Signature, eager, observe, rehearse, trace
from qkzoo.quantum.device import OnDevice
from qkzoo.quantum.noise.model import Noise

_KEPT = 4  # traces for different Python values, such as those of train() and eval()
_ORDINARY_BATCH = 5


@dataclass
class Prepared:
    """A circuit that is ready to run, for as long as the Python values that it read stay."""

    source: Source
    signature: Signature
    runner: Compiled | OnDevice
    snapshot: Snapshot | None  # None if there is no telling when the circuit changes
    fallback_cause: str | None
    has_variance: bool  # which is read out in another way when there are shots
    example: list[Any] | None  # the first example's parameters, unless they differ on each call
    _tried: set[bool] = field(default_factory=set)  # the kinds of batch: square or not

    def serves(self, has_shots: bool) -> bool:
        if self.has_variance and has_shots != self.signature.has_shots:
            return False
        if self.snapshot is None:
            return True
        if not (self.snapshot.has_tensors and is_recording()):
            return self.snapshot.is_current()
        with eager(), without_torch_function():
            return self.snapshot.is_current()

    def mixes_samples(self, rows: Tensor) -> bool:
        """Try the function on a batch like this one, unless that has been done before."""
        if self.example is None:
            return False
        samples, features = rows.shape
        if not isinstance(samples, int):  # An export leaves the batch size open.
            return False
        # inputs[i] runs under TorchLayer only if there are as many samples as features.
        is_square = samples == features
        if samples < 2 or is_square in self._tried or is_recording():
            return False
        self._tried |= {False, is_square}
        sizes = [_ORDINARY_BATCH + (features == _ORDINARY_BATCH), *([features] * is_square)]
        with eager():
            return any(mixes_samples(self.source, self.signature, self.example, n) for n in sizes)


class TraceCache:
    def __init__(self, source: Source) -> None:
        self.source = source
        self._prepared: dict[tuple[Any, ...], list[Prepared]] = {}  # the last used comes first

    def get(
        self,
        rows: Tensor,
        weights: Mapping[str, Tensor],
        noise: Noise,
        backend: Any,
        shots: int | None,
    ) -> Prepared:
        shapes = [weight.shape for weight in weights.values()]
        key = int(rows.shape[1]), rows.dtype, noise, backend, *shapes
        kept, has_shots = self._prepared.get(key, []), shots is not None
        for prepared in kept:
            if prepared.serves(has_shots):
                break
        else:
            # Trial runs must not use up the random numbers that the user has seeded.
            with eager(), rewound(GLOBAL_GENERATORS):
                signature = Signature.of(rows, weights, has_shots)
                prepared = _prepare(self.source, signature, noise, backend)
        if not kept or prepared is not kept[0]:
            others = [other for other in kept if other is not prepared]
            self._prepared[key] = [prepared, *others][:_KEPT]
        return prepared

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_prepared": {}}  # a copy traces for itself


def _prepare(source: Source, signature: Signature, noise: Noise, backend: Any) -> Prepared:
    """Compile the circuit if it gives the same gates whenever its Python values are the same."""
    reads, shape, tape = observe(source, signature)
    snapshot = Snapshot(source.qnode, reads)
    is_on_device = backend not in ("auto", "torch")
    traced, cause = None, None
    # Running the function again shows whether it draws random numbers or changes what it reads.
    with rewound([*GLOBAL_GENERATORS, *snapshot.generators]) as position:
        try:
            traced = None if is_on_device else trace(source, signature, shape, noise)
        except UncompilableError as error:
            cause = str(error)
        if traced is None:
            inputs, weights = signature.example(seed=0)
            rehearse(source, inputs.view(shape), weights)
        drawn = position.moved()
        if PYTHONS_GENERATOR in drawn and threading.active_count() > 1:
            inputs, weights = signature.example(seed=0)
            if not draws_from_python(lambda: rehearse(source, inputs.view(shape), weights)):
                drawn.remove(PYTHONS_GENERATOR)

    unwatchable = _why_unwatchable(snapshot)
    unrepeatable = DRAWS if drawn or reads.draws_entropy else unwatchable
    runner: Compiled | OnDevice
    if traced is None or unrepeatable:
        runner = OnDevice(source, signature, shape, noise, backend if is_on_device else None, drawn)
    else:
        runner = Compiled(traced, signature.dtype.itemsize, noise.dropout, backend == "torch")
        for tensor in traced.captured:
            snapshot.watch_tensor(tensor)
    return Prepared(
        source,
        signature,
        runner,
        snapshot=None if unwatchable else snapshot,
        fallback_cause=None if is_on_device else unrepeatable or cause,
        has_variance=any(isinstance(m, qml.measurements.VarianceMP) for m in tape.measurements),
        example=None if unrepeatable else parameters_of(tape),
    )


def _why_unwatchable(snapshot: Snapshot) -> str | None:
    if snapshot.opaque:
        return f"reads from {snapshot.opaque}, whose next value cannot be foreseen"
    return None if snapshot.is_current() else "changes a Python value that it reads"
