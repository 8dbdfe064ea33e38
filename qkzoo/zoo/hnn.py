"""HNN-QCn: one backbone for each quantum channel of an image."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from qkzoo.errors import InputError
from qkzoo.layers.backbones import Backbones
from qkzoo.layers.filters import RandomFilters
from qkzoo.layers.heads import Head, HeadSpec, head_controls
from qkzoo.layers.preprocessing import Standardize
from qkzoo.layers.variational import Noise, Twins, lacks_unentangled_twin
from qkzoo.quantum import Quanvolution
from qkzoo.zoo.classifier import Classifier

ORIGINAL = "O1"


class HNNQCn(Classifier):
    """A hybrid network with n backbones, each fed one qubit's view of the image.

    From "HNN-QCn: Hybrid Neural Network with Multiple Backbones and Quantum Transformation as Data
    Augmentation Technique". Where the paper is silent, the backbones share no weights, and their
    pooled features are concatenated into one head. Unlike in the paper, each view is standardised.

    Args:
        channels: Quanvolutions, such as YW4, XYW4 or XYW9, which give one view for each qubit;
            and O1, the original image.
        backbone: A timm model's name, or small_cnn.
        pretrained: Whether to start from timm's weights, which are downloaded.
        freeze: Whether the backbones stay as they start.
        head: linear, mlp, kan, quantum or kan_quantum; or with options, {kind: quantum, wires: 4}.
        depth: Random layers in each quanvolution's circuit.
        trainable: Whether the circuits' angles are trained.
        circuit_seed: Picks the random circuits, which are the same in every fold.
        random_filters: True replaces each circuit by as many random classical filters.
        noise: A quantum head's noise, such as {layer: {depolarizing: 0.01}}, or manila.
        shots: Sample a quantum head's expectation values from this many shots.
        backend: auto for qkzoo's simulator, or a PennyLane device's name.
    """

    def __init__(
        self,
        input_shape: Sequence[int],
        num_classes: int,
        channels: Sequence[str] = ("YW4", ORIGINAL),
        backbone: str = "lcnet_050",
        pretrained: bool = False,
        freeze: bool = False,
        head: HeadSpec = "linear",
        depth: int = 1,
        trainable: bool = False,
        circuit_seed: int = 0,
        random_filters: bool = False,
        noise: Noise = None,
        shots: int | None = None,
        backend: str = "auto",
    ) -> None:
        super().__init__(input_shape, num_classes)
        if not channels or isinstance(channels, str):
            raise InputError(f"channels must be a list such as [YW4, O1], not {channels!r}")
        shape, plan = self.image_shape(), Head.parse(head)
        self.views, count = nn.ModuleList(), 0
        for seed, name in enumerate(channels, circuit_seed):
            if name == ORIGINAL:
                self.views.append(nn.Unflatten(1, (1, -1)))
                count += 1
                continue
            view = Quanvolution(name, depth=depth, seed=seed, trainable=trainable, backend=backend)
            self.views.append(
                RandomFilters(view.qubits, view.window, seed, trainable) if random_filters else view
            )
            count += view.qubits
        self.standardize = Standardize((count, shape[0], 1, 1))
        self.backbones = Backbones(backbone, count, shape, pretrained)
        self.head = plan.build(self.backbones.num_features, num_classes, noise, shots, backend)
        if freeze:
            self.freeze_part("backbones")
        self._head_spec = head

    def forward(self, images: Tensor) -> Tensor:
        views = torch.cat([view(images) for view in self.views], 1)  # (B, n, C, H, W)
        logits: Tensor = self.head(self.backbones(self.standardize(views)))
        return logits

    def twins(self) -> Twins:
        of_head = head_controls(self._head_spec).twins
        if not self._has_quanvolution():
            return of_head
        return {
            "original image": {"channels": [ORIGINAL] * self.backbones.count},
            "random filters": {"random_filters": True},
            **of_head,
        }

    def missing_twins(self) -> list[str]:
        if Head.parse(self._head_spec).has_circuit or not self._has_quanvolution():
            return head_controls(self._head_spec).missing
        reason = "its circuits are random filters, for which classical ones are the control"
        return [lacks_unentangled_twin(reason)]

    def _has_quanvolution(self) -> bool:
        return any(isinstance(view, Quanvolution) for view in self.views)
