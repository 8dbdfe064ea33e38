"""Any head on any backbone."""

from collections.abc import Sequence

from torch import Tensor

from qkzoo.layers.backbones import Backbones
from qkzoo.layers.heads import Head, HeadSpec, head_controls
from qkzoo.layers.preprocessing import Standardize
from qkzoo.layers.variational import Noise, Twins
from qkzoo.zoo.classifier import Classifier


class BackboneClassifier(Classifier):
    """One backbone on the standardised image, and a classical, KAN or quantum head.

    Args:
        backbone: A timm model's name, or small_cnn.
        pretrained: Whether to start from timm's weights, which are downloaded.
        freeze: Whether to train the head alone.
        head: linear, mlp, kan, quantum or kan_quantum; or with options, {kind: quantum, wires: 4}.
        noise: A quantum head's noise, such as {layer: {depolarizing: 0.01}}, or manila.
        shots: Sample a quantum head's expectation values from this many shots.
        backend: auto for qkzoo's simulator, or a PennyLane device's name.
    """

    def __init__(
        self,
        input_shape: Sequence[int],
        num_classes: int,
        backbone: str = "lcnet_050",
        pretrained: bool = False,
        freeze: bool = False,
        head: HeadSpec = "linear",
        noise: Noise = None,
        shots: int | None = None,
        backend: str = "auto",
    ) -> None:
        super().__init__(input_shape, num_classes)
        shape, plan = self.image_shape(), Head.parse(head)
        self.standardize = Standardize((shape[0], 1, 1))
        self.backbones = Backbones(backbone, 1, shape, pretrained)
        self.head = plan.build(self.backbones.num_features, num_classes, noise, shots, backend)
        if freeze:
            self.freeze_part("backbones")
        self._head_spec = head

    def forward(self, images: Tensor) -> Tensor:
        logits: Tensor = self.head(self.backbones(self.standardize(images).unsqueeze(1)))
        return logits

    def twins(self) -> Twins:
        return head_controls(self._head_spec).twins

    def missing_twins(self) -> list[str]:
        return head_controls(self._head_spec).missing
