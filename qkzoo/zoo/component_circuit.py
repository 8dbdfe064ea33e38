"""The shape that QCNN and F-QKAN share: principal components, as the angles of a circuit."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from torch import Tensor

from qkzoo.layers.preprocessing.components import Components
from qkzoo.layers.variational import (
    AnsatzName,
    Init,
    Noise,
    variational_classifier,
    zoo_ansatz,
    zoo_controls,
)
from qkzoo.zoo.classifier import Classifier


class ComponentCircuit(Classifier, ABC):
    """Principal components in [0, pi], one for each wire of a layered circuit.

    Unlike in the paper, a trained scale and bias follow <Z0>, and more than two classes are read
    from every wire.
    """

    def __init__(
        self,
        input_shape: Sequence[int],
        num_classes: int,
        components: int = 8,
        layers: int = 10,
        reupload: bool = False,
        entangle: bool = True,
        classical: bool = False,
        init: Init = "uniform",
        noise: Noise = None,
        shots: int | None = None,
        backend: str = "auto",
    ) -> None:
        """
        Args:
            components: Principal components, one for each wire; fewer if the input is smaller.
            layers: The circuit's layers.
            reupload: Whether every layer encodes the input again.
            entangle: False removes every two-qubit gate, and reads all wires.
            classical: True replaces the circuit by an MLP with about as many parameters.
            init: The first angles: uniform in [0, 2 pi], normal, or small (deviation 0.1).
            noise: Such as {layer: {depolarizing: 0.01}, dropout: 0.1}, or manila.
            shots: Sample each expectation value from this many shots.
            backend: auto for qkzoo's simulator, or a PennyLane device's name.
        """
        super().__init__(input_shape, num_classes)
        self.angles = Components(input_shape, components)
        self.components = wires = self.angles.count
        ansatz = zoo_ansatz(self.ansatz, wires, layers, num_classes, entangle, reupload)
        self.head = variational_classifier(
            ansatz, num_classes, init, noise, shots, backend, classical
        )
        self._controls = zoo_controls(classical, entangle and wires > 1)

    @property
    @abstractmethod
    def ansatz(self) -> AnsatzName:
        """The circuit's name in ``qkzoo.layers.ansatzes``."""

    def forward(self, inputs: Tensor) -> Tensor:
        logits: Tensor = self.head(self.angles(inputs))
        return logits
