"""Runs a circuit on a PennyLane device, with the meaning that the compiled layer gives it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import pennylane as qml
import torch
from torch import Tensor

from qkzoo.errors import InputError
from qkzoo.quantum.circuit import UncompilableError
from qkzoo.quantum.compiler.batching import broadcasts
from qkzoo.quantum.compiler.measurements import read_measurements
from qkzoo.quantum.compiler.postprocessing import Postprocessing
from qkzoo.quantum.compiler.randomness import Generator, Position
from qkzoo.quantum.compiler.source import Layout, Source, is_ideal, total_shots
from qkzoo.quantum.compiler.tracing import Signature
from qkzoo.quantum.memory import CPU, require_memory, states
from qkzoo.quantum.noise.channels import readout_errors, with_noise
from qkzoo.quantum.noise.model import Noise

_BROADCASTING = ("default.qubit", "default.mixed")
_SEEDED = (*_BROADCASTING, "lightning.qubit")
# Both give the exact gradient, so where a device lacks one, its own best way will do.
_SIMULATORS_GRADIENTS = ("backprop", "adjoint")
_PAULIS = (qml.I, qml.X, qml.Y, qml.Z)


class OnDevice:
    """``backend`` is a device, a device's name, or None for one that suits the circuit."""

    def __init__(
        self,
        source: Source,
        signature: Signature,
        shape: tuple[int, ...],
        noise: Noise,
        backend: Any,
        generators: Sequence[Generator],
    ) -> None:
        self.source, self.shape, self.noise = source, shape, noise
        self.generators = generators  # that the function draws from
        self.broadcasts = broadcasts(source, signature, shape, generators)
        self.options = source.gradient_options
        self.shots = None  # for a layer that has none of its own
        if backend is None and source.device is not None:
            self.options |= source.qnode.execute_kwargs
            backend = source.device
            if backend.name in _SEEDED and is_ideal(backend):
                backend = "default.mixed" if noise.has_channels else backend.name
        elif backend is not None and not isinstance(backend, str):
            self.shots = total_shots(backend.shots)
        self.backend = backend or ("default.mixed" if noise.has_channels else None)

    def describe(self, samples: int) -> str:
        return f"PennyLane's {getattr(self.backend, 'name', self.backend or 'default device')}"

    def __call__(
        self, inputs: Tensor, weights: Mapping[str, Tensor], shots: int | None
    ) -> tuple[Tensor, Layout]:
        shots = shots or self.shots
        name = getattr(self.backend, "name", self.backend or "default.qubit")
        # Of the ways to differentiate, only backpropagation takes a batch of trainable angles.
        backpropagates = shots is None and self.options["diff_method"] in ("best", "backprop", None)
        together = self.broadcasts and name in _BROADCASTING and backpropagates and len(inputs) > 1
        built = self._tapes([inputs] if together else inputs.reshape(-1, *self.shape), weights)
        tape, layout = next(built)
        if not together and tape.batch_size == len(inputs) > 1:
            raise InputError(
                f"the circuit gives one sample {tape.batch_size} sets of angles, as many as the "
                "batch has samples; pass whatever differs by sample as features of inputs"
            )
        device, rows = self._device(tape, shots), len(inputs) if together else 1
        if device.name in _SEEDED:
            entries = states(len(tape.wires) * (2 if device.name == "default.mixed" else 1))
            way_out = "use fewer wires, or a smaller batch"
            require_memory(entries * 32 * rows, CPU, device.name, way_out)
        tapes = [tape, *(other for other, _ in built)]
        run = self._with_readout if self.noise.dropout or self.noise.device else self._execute
        outputs, sizes = run(tapes, rows, device, shots)
        return (outputs if outputs.is_complex() else outputs.to(inputs)), layout.for_sizes(sizes)

    def _tapes(
        self, arguments: Iterable[Tensor], weights: Mapping[str, Tensor]
    ) -> Iterator[tuple[Any, Layout]]:
        """Call the function on each. Where TorchLayer would call it once, all share one draw."""
        position = Position(self.generators if self.broadcasts else ())
        for inputs in arguments:
            position.restore()
            yield self.source.tape(inputs, weights)

    def _device(self, tape: Any, shots: int | None) -> Any:
        noisy = self.noise.has_channels or any(
            isinstance(op, qml.operation.Channel) for op in tape.operations
        )
        name = self.backend or ("default.mixed" if noisy else "default.qubit")
        if noisy and getattr(name, "name", name) in ("default.qubit", "lightning.qubit"):
            raise InputError(
                f"backend {name!r} cannot simulate noise; use 'auto' or 'default.mixed'"
            )
        if not isinstance(name, str):
            return name
        options: dict[str, Any] = {"wires": self.source.wires(tape)}
        if name in _SEEDED:
            if any(isinstance(op, qml.ops.MidMeasure) for op in tape.operations):
                del options["wires"]  # deferring a measurement takes another wire
            if shots is not None:
                options["seed"] = int(torch.randint(2**31, ()))
        return qml.device(name, **options)

    def _execute(
        self, tapes: list[Any], rows: int, device: Any, shots: int | None
    ) -> tuple[Tensor, list[int]]:
        """Return (B, outputs) and each measurement's size. A tape stands for ``rows`` samples."""
        jobs = [self.source.transformed(tape) for tape in tapes]
        noisy = []
        for part in (part for parts, _ in jobs for part in parts):
            with qml.QueuingManager.stop_recording():
                operations = with_noise(part.operations, self.source.wires(part), self.noise)
            tape = part.copy(operations=operations, shots=shots)
            tape.trainable_params = qml.math.get_trainable_indices(tape.get_parameters(False))
            noisy.append(tape)
        options = {**self.options, "interface": "torch"}
        if options["diff_method"] in _SIMULATORS_GRADIENTS:
            config = qml.devices.ExecutionConfig(gradient_method=options["diff_method"])
            if not device.supports_derivatives(config, noisy[0]):
                options["diff_method"] = "best"
        results = iter(qml.execute(noisy, device, **options))
        outputs = []
        for parts, finish in jobs:
            leaves, _ = qml.pytrees.flatten(finish([next(results) for _ in parts]))
            measured = [torch.as_tensor(leaf).reshape(rows, -1) for leaf in leaves]
            outputs.append(torch.cat(measured, dim=1))
        return torch.cat(outputs), [values.shape[1] for values in measured]

    def _with_readout(
        self, tapes: list[Any], rows: int, device: Any, shots: int | None
    ) -> tuple[Tensor, list[int]]:
        """Measure words and marginals, and apply readout errors and dropout to those."""
        labels = self.source.wires(tapes[0])
        first, *others = ([m.obs for m in tape.measurements if m.obs] for tape in tapes)
        trainable = any(qml.math.requires_grad(x) for obs in first for x in obs.data)
        if trainable or not all(all(map(qml.equal, first, other)) for other in others):
            raise InputError(
                "on PennyLane, noise.device and noise.dropout need constant observables"
            )
        try:
            numbers = {label: number for number, label in enumerate(labels)}
            postprocessing, rotations = read_measurements(tapes[0], numbers, shots is not None)
            if postprocessing.has_spectra:
                raise UncompilableError("takes the variance of a sum from a device's shots")
        except UncompilableError as error:
            raise InputError(
                f"noise.device and noise.dropout cannot serve a circuit that {error}"
            ) from None
        errors = readout_errors(labels, self.noise)
        measurements = _misread(postprocessing, labels, errors)
        tapes = [
            t.copy(operations=t.operations + rotations, measurements=measurements) for t in tapes
        ]
        raw, _ = self._execute(tapes, rows, device, shots)
        words, *marginals = raw.split(postprocessing.parts, dim=1)
        for number, wires in enumerate(postprocessing.marginals):
            for up, down in (errors[wire] for wire in wires):
                confusion = raw.new_tensor([[1 - up, up], [down, 1 - down]])
                marginals[number] = (
                    marginals[number].unflatten(1, (2, -1)).mT @ confusion
                ).flatten(1)
        mixed = raw.new_tensor(postprocessing.of_noise(errors))
        raw = torch.lerp(torch.cat([words, *marginals], 1), mixed, self.noise.dropout)
        return postprocessing(raw), postprocessing.sizes


def _misread(
    postprocessing: Postprocessing, labels: list[Any], errors: list[tuple[float, float]]
) -> list[Any]:
    def factor(wire: int, letter: int) -> Any:
        (up, down), pauli = errors[wire], _PAULIS[letter]([labels[wire]])
        return (
            (1 - up - down) * pauli + (down - up) * qml.I([labels[wire]]) if up or down else pauli
        )

    words = [
        qml.expval(qml.prod(*(factor(*item) for item in word))) for word in postprocessing.words
    ]
    return words + [
        qml.probs([labels[wire] for wire in wires]) for wires in postprocessing.marginals
    ]


def check_backend(backend: Any) -> None:
    if isinstance(backend, qml.devices.Device | qml.devices.LegacyDevice):
        return
    if not isinstance(backend, str) or backend not in qml.devices.device_constructor.plugin_devices:
        raise InputError(
            f"backend must be 'auto', 'torch' or an installed PennyLane device such as "
            f"'default.qubit', got {backend!r}; Qiskit's come with qkzoo's qiskit extra"
        )
