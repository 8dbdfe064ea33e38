"""What attribution, pruning, symbolic fits and pykan's converter need of a network."""

from collections.abc import Iterator, Sequence
from typing import Protocol

from torch import Tensor

from qkzoo.kan.layer import KANLayer
from qkzoo.kan.nodes import Nodes


class Structure(Protocol):
    """The parts of a ``KAN``, which documents each."""

    layers: Sequence[KANLayer]
    nodes: Sequence[Nodes]
    in_features: int
    columns: Tensor
    accepts_wider: bool

    @property
    def out_features(self) -> int: ...

    def column_names(self, names: Sequence[str] | None = None) -> list[str]: ...

    def layer_inputs(self, x: Tensor) -> Iterator[Tensor]: ...
