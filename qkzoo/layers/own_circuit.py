"""A user's own PennyLane function as a model's circuit. PennyLane is imported on use."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from torch import nn

from qkzoo.errors import InputError
from qkzoo.layers.variational import NO_ENTANGLER, Ansatz
from qkzoo.quantum import QuantumLayer
from qkzoo.references import resolve

if TYPE_CHECKING:
    from qkzoo.quantum.encoding import Encoding


class OwnCircuit:
    """A function or a QNode, of ``inputs`` and its weights, as ``qml.qnn.TorchLayer`` takes it.

    Args:
        path: Its import path, or a ``Reference`` to it.
        weight_shapes: Each weight's shape, by its name.
    """

    def __init__(self, path: object, weight_shapes: object) -> None:
        if not isinstance(weight_shapes, Mapping):
            raise InputError(
                "weight_shapes must map names to shapes, such as {weights: [2, 4, 3]}, "
                f"not {weight_shapes!r}"
            )
        # A checkpoint's trust check tells an import path from other text by its dot.
        if not isinstance(path, str) or "." not in path:
            raise InputError(
                f"the circuit must be an import path such as my_module.my_circuit, not {path!r}"
            )
        try:
            function = resolve(path)
        except (ImportError, AttributeError, ValueError) as error:
            raise InputError(
                f"the circuit {path} cannot be imported ({error}); "
                "run from the folder that holds it, or put that on PYTHONPATH"
            ) from error
        if not callable(function):
            raise InputError(f"the circuit {path} is not a function; name one like module.function")
        self._weight_shapes = weight_shapes
        self._layer = QuantumLayer(function, weight_shapes, nn.init.zeros_)  # only to be examined

    def encoding(self, available: int, length: int | None = None) -> "Encoding":
        """Say how it takes ``length`` inputs or, without that, the most that it can of some."""
        from qkzoo.quantum.encoding import encoding_at, find_encoding

        if length is None:
            return find_encoding(self._layer, available)
        return encoding_at(self._layer, length)

    def ansatz(self, length: int, entangle: bool = True, unit_norm: bool = False) -> Ansatz:
        """Return the circuit on this many inputs or, without ``entangle``, its twin."""
        from qkzoo.quantum.unentangled import unentangled, why_unfair

        function = self._layer.qnode
        if not entangle:
            if reason := why_unfair(self._layer, length):
                raise InputError(f"this model cannot have entangle: false, as {reason}")
            function = unentangled(function)
        return Ansatz(function, self._weight_shapes, length, unit_norm=unit_norm)

    def why_no_twin(self, length: int) -> str | None:
        """Say why it has no twin without entanglement, or return None if it has one."""
        from qkzoo.quantum.unentangled import entangles, why_unfair

        reason = why_unfair(self._layer, length)
        return reason or (None if entangles(self._layer, length) else NO_ENTANGLER)
