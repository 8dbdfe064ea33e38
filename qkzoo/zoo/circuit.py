"""A user's own PennyLane function as a whole model."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, get_args

from torch import Tensor

from qkzoo.analysis.results import Features
from qkzoo.errors import InputError
from qkzoo.layers.own_circuit import OwnCircuit
from qkzoo.layers.preprocessing.circuit_inputs import CircuitInputs, Scaling
from qkzoo.layers.variational import (
    NO_ENTANGLER,
    Controls,
    Init,
    Noise,
    circuit_controls,
    variational_classifier,
)
from qkzoo.references import Reference
from qkzoo.zoo.classifier import Classifier

if TYPE_CHECKING:
    CircuitSpec = Callable[..., Any] | str | dict[str, Any] | None
else:  # Given a Callable, the parser would import the function and put it in the config.
    CircuitSpec = str | dict[str, Any] | None

_EXAMPLE = "qkzoo.layers.ansatzes.example", {"weights": (2, 4, 3)}


class CircuitClassifier(Classifier):
    """Scaled features, a PennyLane function of your own, and a linear map of what it measures.

    Data with more features than the circuit takes is reduced to principal components, and data
    with fewer is padded.

    Args:
        circuit: A function or QNode of `inputs` and its weights, as for TorchLayer, or its import
            path. By default an example: AngleEmbedding and two StronglyEntanglingLayers on 4 wires.
        weight_shapes: Each weight's shape, such as {weights: [2, 4, 3]}.
        features: The length of `inputs`. By default the most that the circuit reads, of the data's.
        scaling: angles in [0, pi], unit for [0, 1], amplitudes of norm 1, or none. auto takes
            amplitudes if the circuit prepares a state from its inputs, and otherwise angles.
        entangle: False removes every multi-wire gate, and reads all wires.
        classical: True replaces the circuit by an MLP with about as many parameters.
        init: The first weights: uniform in [0, 2 pi], normal, or small (deviation 0.1).
        noise: Such as {layer: {depolarizing: 0.01}, dropout: 0.1}, or manila.
        shots: Sample each measurement from this many shots.
        backend: auto for qkzoo's simulator, or a PennyLane device's name.
    """

    def __init__(
        self,
        input_shape: Sequence[int],
        num_classes: int,
        circuit: CircuitSpec = None,
        weight_shapes: dict[str, Any] | None = None,
        features: int | None = None,
        scaling: Literal["auto", Scaling] = "auto",
        entangle: bool = True,
        classical: bool = False,
        init: Init = "uniform",
        noise: Noise = None,
        shots: int | None = None,
        backend: str = "auto",
    ) -> None:
        if callable(circuit):  # The base class stores the arguments, which must be plain data.
            circuit = {"class_path": Reference.to(circuit)}
        super().__init__(input_shape, num_classes)
        if scaling not in (choices := ("auto", *get_args(Scaling))):
            raise InputError(
                f"--model.scaling must be one of {', '.join(choices)}, not {scaling!r}"
            )
        if features is not None and features < 1:
            raise InputError(f"--model.features must be at least 1, not {features}")
        self._circuit, available = _read_circuit(circuit, weight_shapes), math.prod(input_shape)
        encoding = self._circuit.encoding(available, features)
        self.features = encoding.length
        if not encoding.read:
            raise InputError("the circuit ignores its inputs; encode them in a gate or a state")
        if features is not None and encoding.read < features:
            raise InputError(
                f"--model.features is {features}, but the circuit reads only {encoding.read}; "
                "leave the option out"
            )
        if scaling == "none" and self.features < available:
            raise InputError(
                f"the circuit takes {self.features} of the data's {available} features, and "
                "reducing them changes their scale; leave out --model.scaling"
            )
        if scaling == "auto":
            scaling = "amplitudes" if encoding.amplitude_wires else "angles"
        self.inputs = CircuitInputs(input_shape, self.features, scaling)
        ansatz = self._circuit.ansatz(self.features, entangle, bool(encoding.amplitude_wires))
        self.head = variational_classifier(
            ansatz, num_classes, init, noise, shots, backend, classical
        )
        self.entangle, self.classical = entangle, classical

    def forward(self, inputs: Tensor) -> Tensor:
        logits: Tensor = self.head(self.inputs(inputs))
        return logits

    def features_used(self) -> Features:
        return Features(components=self.inputs.components)

    @cached_property
    def _controls(self) -> Controls:  # type: ignore[override]
        """Made on use, since it traces the circuit again."""
        if self.classical or not self.entangle:
            return circuit_controls(self.classical, NO_ENTANGLER)
        return circuit_controls(False, self._circuit.why_no_twin(self.features))


def _read_circuit(circuit: object, weight_shapes: object) -> OwnCircuit:
    if circuit is None:
        if weight_shapes is not None:
            raise InputError("--model.weight_shapes needs its function; give --model.circuit")
        return OwnCircuit(*_EXAMPLE)
    if isinstance(circuit, Mapping):
        if set(circuit) != {"class_path"}:
            raise InputError(
                "--model.circuit takes a function or its import path, and --model.weight_shapes "
                f"its weights' shapes; got {circuit!r}"
            )
        circuit = circuit["class_path"]
    return OwnCircuit(circuit, {} if weight_shapes is None else weight_shapes)
