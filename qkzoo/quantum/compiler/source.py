"""The user's quantum function or QNode."""

import inspect
import pickle
from collections.abc import Callable, Collection, Mapping, Sequence
from contextvars import ContextVar
from copy import deepcopy
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from typing import Any, Self

import cloudpickle
import pennylane as qml
from torch import Tensor

from qkzoo.errors import InputError
from qkzoo.quantum.circuit import UncompilableError

_IDEAL_DEVICES = ("default.", "lightning.", "reference.")
_ESTIMATED_GRADIENTS = ("finite-diff", "spsa")
_pickling = ContextVar("pickling", default=False)


@dataclass(frozen=True)
class Layout:
    """How ``qml.qnn.TorchLayer`` would arrange the measurements."""

    single: bool  # one bare measurement: a scalar gets no axis
    parts: tuple[int, ...]  # for a tuple, each part's number of measurements; parts are stacked

    def for_sizes(self, sizes: Sequence[int]) -> Self:
        """Given each measurement's size, treat a tuple whose parts differ in size as a list."""
        bounds = pairwise(accumulate(self.parts, initial=0))
        equal = len({sum(sizes[start:end]) for start, end in bounds}) == 1
        return self if equal and sum(self.parts) == len(sizes) else replace(self, parts=())

    def arrange(self, outputs: Tensor, leading: tuple[int, ...]) -> Tensor:
        """Reshape (B, outputs)."""
        width = outputs.shape[1]
        if count := len(self.parts):
            return outputs.reshape(*leading, count, width // count).movedim(-2, 0)
        return outputs.reshape(leading if self.single and width == 1 else (*leading, width))


class Source:
    def __init__(self, qnode: Callable[..., Any]) -> None:
        self.qnode: Any = qnode

    @property
    def function(self) -> Any:
        return self.qnode.func if isinstance(self.qnode, qml.QNode) else self.qnode

    @property
    def device(self) -> Any:
        return self.qnode.device if isinstance(self.qnode, qml.QNode) else None

    @property
    def shots(self) -> int | None:
        return total_shots(self.qnode.shots) if isinstance(self.qnode, qml.QNode) else None

    @property
    def gradient_options(self) -> dict[str, Any]:
        """The QNode's way to differentiate, as arguments of ``qml.execute``."""
        if not isinstance(self.qnode, qml.QNode):
            return {"diff_method": "best"}
        return {name: getattr(self.qnode, name) for name in ("diff_method", "gradient_kwargs")}

    def check_signature(self, weights: Collection[str]) -> None:
        if not callable(self.qnode):
            raise InputError(f"qnode must be a QNode or a quantum function, got {self.qnode!r}")
        try:
            inspect.signature(self.function).bind(inputs=None, **dict.fromkeys(weights))
        except TypeError as error:
            raise InputError(
                f"the circuit must take `inputs` and the weights in weight_shapes, "
                f"{list(weights)}: {error}"
            ) from None

    def check_compilable(self) -> None:
        """Raise if the QNode's numbers or gradients may be other than the exact ones."""
        if self.device is None:
            return
        if not is_ideal(self.device):
            raise UncompilableError(
                f"belongs to {self.device.name} ({type(self.device).__name__}), "
                "which may add noise of its own"
            )
        method = self.qnode.diff_method
        if callable(method) or method in _ESTIMATED_GRADIENTS:
            name = getattr(method, "__name__", method)
            raise UncompilableError(f"takes its gradients from diff_method {name}")

    def tape(self, inputs: Tensor, weights: Mapping[str, Tensor]) -> tuple[Any, Layout]:
        """Run the function. Measurements of all wires get their wires by name."""
        with qml.queuing.AnnotatedQueue() as queue:
            returned = self.function(inputs=inputs, **weights)
        process = qml.measurements.MeasurementProcess
        measurements = _leaves(returned)
        if not measurements or not all(isinstance(m, process) for m in measurements):
            raise InputError(
                f"the circuit must return measurements such as expval, got {returned!r}"
            )
        tape = qml.tape.QuantumScript.from_queue(queue).copy(measurements=measurements)
        wires = self.wires(tape)
        measurements = [
            qml.probs(wires) if isinstance(m, qml.measurements.ProbabilityMP) and not m.wires else m
            for m in measurements
        ]
        is_stacked = isinstance(returned, tuple) and len(returned) > 1
        parts = tuple(len(_leaves(part)) for part in returned) if is_stacked else ()
        return tape.copy(measurements=measurements), Layout(isinstance(returned, process), parts)

    def wires(self, tape: Any) -> list[Any]:
        """Return the device's wires; without any, the tape's, ordered as PennyLane's devices do."""
        if self.device is not None and self.device.wires is not None:
            if missing := [wire for wire in tape.wires if wire not in self.device.wires]:
                raise InputError(f"the circuit uses wires {missing}, which its device lacks")
            return list(self.device.wires)
        wires = list(tape.wires)
        return sorted(wires) if set(wires) == set(range(len(wires))) else wires

    def transformed(self, tape: Any) -> tuple[list[Any], Callable[..., Any]]:
        """Apply the QNode's transforms. Return tapes, and a function of their results."""
        if not isinstance(self.qnode, qml.QNode) or not self.qnode.compile_pipeline:
            return [tape], lambda results: results[0]
        tapes, finish = self.qnode.compile_pipeline((tape,))
        return list(tapes), lambda results: finish(results)[0]

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        memo[id(self)] = copy = type(self)(self.qnode)
        copy.qnode = deepcopy(self.qnode, memo)
        return copy

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle by value, since a decorated or local function cannot be found by its name."""
        if _pickling.get() or inspect.ismethod(self.function):  # it may lead back to this layer
            return type(self), (None,), vars(self)
        token = _pickling.set(True)
        try:
            return pickle.loads, (cloudpickle.dumps(self),)
        finally:
            _pickling.reset(token)


def is_ideal(device: Any) -> bool:
    """Whether it is one of PennyLane's own simulators, with nothing added.

    A transform such as ``qml.add_noise`` returns a subclass, which keeps the device's name.
    """
    entry = qml.devices.device_constructor.plugin_devices.get(device.name)
    if entry is None or not device.name.startswith(_IDEAL_DEVICES):
        return False
    return type(device) is entry.load() and not getattr(device, "readout_err", None)


def total_shots(shots: Any) -> int | None:
    """Read the ``shots`` of a QNode or a device."""
    shots = qml.measurements.Shots(shots)
    if shots.has_partitioned_shots:
        raise InputError(f"a layer takes one number of shots, got {shots}")
    return int(shots.total_shots) if shots else None


def _leaves(returned: Any) -> list[Any]:
    process = qml.measurements.MeasurementProcess
    return list(qml.pytrees.flatten(returned, is_leaf=lambda x: isinstance(x, process))[0])
