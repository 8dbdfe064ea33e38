"""A layer's weights by name, as ``TorchLayer.qnode_weights`` offers them."""

from collections.abc import Iterator, MutableMapping

from torch import Tensor, nn

from qkzoo.errors import InputError


class Weights(MutableMapping[str, Tensor]):
    """A view of a layer's weights, through which they can be replaced.

    An assigned ``nn.Parameter`` becomes the layer's own. Any other tensor, such as the output of
    another network, stands in for the parameter, which stays in the ``state_dict`` as it was.
    """

    def __init__(
        self, layer: nn.Module, names: tuple[str, ...], substitutes: dict[str, Tensor]
    ) -> None:
        self._layer, self._names, self._substitutes = layer, names, substitutes

    def copy(self) -> dict[str, Tensor]:
        return {name: getattr(self._layer, name) for name in self._names} | self._substitutes

    def __getitem__(self, name: str) -> Tensor:
        return self.copy()[name]

    def __setitem__(self, name: str, weight: Tensor) -> None:
        if name not in self._names:
            raise InputError(f"the circuit's weights are {list(self._names)}, got {name!r}")
        if not isinstance(weight, Tensor):
            raise InputError(f"the weight {name!r} must be a tensor, got {type(weight).__name__}")
        if isinstance(weight, nn.Parameter):
            setattr(self._layer, name, weight)
            self._substitutes.pop(name, None)
        else:
            self._substitutes[name] = weight

    def __delitem__(self, name: str) -> None:
        raise TypeError(f"the weight {name!r} cannot be removed; assign another tensor to it")

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def __repr__(self) -> str:
        return repr(self.copy())
