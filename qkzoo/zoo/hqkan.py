"""H-QKAN: a classical KAN, whose outputs are the angles of a circuit."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from qkzoo.layers.codes import class_codes
from qkzoo.layers.heads import kan_or_mlp
from qkzoo.layers.preprocessing.components import Components
from qkzoo.layers.variational import (
    Init,
    Noise,
    Twins,
    variational_classifier,
    zoo_ansatz,
    zoo_controls,
)
from qkzoo.zoo.classifier import Classifier


class HQKAN(Classifier):
    """Principal components in [0, 1], a KAN, then RY of its outputs and a chain ansatz.

    From "Comparing Emerging and Hybrid Quantum-Kolmogorov Architectures for Image Classification".
    The paper trains in two stages: ``pretrain``, and then the head on the frozen ``encoder``.
    Without stages the model trains end to end. Unlike in the paper, a trained scale and bias follow
    <Z0>, and more than two classes are read from every wire.

    Args:
        components: Principal components; fewer if the input is smaller.
        hidden: The KAN's hidden widths.
        grid: The cells of each spline.
        splines: False replaces the KAN by an MLP with about as many parameters.
        pretrain: Train the KAN alone, by MSE, to give each class's fixed code of -1s and +1s.
        wires: The KAN's outputs, one for each wire.
        layers: The circuit's layers.
        entangle: False removes every two-qubit gate, and reads all wires.
        classical: True replaces the circuit by an MLP with about as many parameters.
        init: The first angles: uniform in [0, 2 pi], normal, or small (deviation 0.1).
        noise: Such as {layer: {depolarizing: 0.01, phase_damping: 0.02}, dropout: 0.1}, or manila.
        shots: Sample each expectation value from this many shots.
        backend: auto for qkzoo's simulator, or a PennyLane device's name.
    """

    def __init__(
        self,
        input_shape: Sequence[int],
        num_classes: int,
        components: int = 16,
        hidden: Sequence[int] = (32,),
        grid: int = 5,
        splines: bool = True,
        pretrain: bool = False,
        wires: int = 8,
        layers: int = 8,
        entangle: bool = True,
        classical: bool = False,
        init: Init = "uniform",
        noise: Noise = None,
        shots: int | None = None,
        backend: str = "auto",
    ) -> None:
        super().__init__(input_shape, num_classes)
        chain = zoo_ansatz("chain", wires, layers, num_classes, entangle)
        self.features = Components(input_shape, components, top=1)
        self.components = self.features.count
        self.encoder = kan_or_mlp([self.components, *hidden, wires], grid, (-1, 1), splines)
        self.head = variational_classifier(
            chain, num_classes, init, noise, shots, backend, classical
        )
        self.codes = nn.Buffer(class_codes(num_classes, wires))
        self.pretrain = pretrain
        if pretrain:
            self.freeze_part("head")
        self.splines = splines
        self._controls = zoo_controls(classical, entangle and wires > 1)

    def forward(self, inputs: Tensor) -> Tensor:
        angles = self.encoder(self.features(inputs))  # (B, wires)
        logits: Tensor = -self._errors(angles) if self.pretrain else self.head(angles)
        return logits

    def objective(self, inputs: Tensor, labels: Tensor) -> Tensor:
        if not self.pretrain:
            return super().objective(inputs, labels)
        return nn.functional.nll_loss(self(inputs), labels, self.class_weights)  # the mean error

    def twins(self) -> Twins:
        return super().twins() | ({"MLP for KAN": {"splines": False}} if self.splines else {})

    def _errors(self, angles: Tensor) -> Tensor:
        """Return the mean squared error from each class's code, (B, classes)."""
        return torch.square(angles.unsqueeze(1) - self.codes).mean(2)
