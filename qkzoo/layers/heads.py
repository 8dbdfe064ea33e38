"""The heads that a backbone can have, chosen by plain data."""

import math
from collections import OrderedDict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

from torch import Tensor, nn

from qkzoo.errors import InputError
from qkzoo.kan import KAN
from qkzoo.layers.mlp import MLP, stand_in
from qkzoo.layers.own_circuit import OwnCircuit
from qkzoo.layers.variational import (
    AnsatzName,
    Controls,
    Init,
    Noise,
    circuit_controls,
    variational_classifier,
    zoo_ansatz,
    zoo_controls,
)

HeadSpec = str | dict[str, Any]

_KAN = ("hidden", "grid", "splines")
_ANSATZ = ("ansatz", "layers", "reupload")
_CIRCUIT = ("wires", *_ANSATZ, "circuit", "entangle", "init", "classical")
_OPTIONS = {
    "linear": (),
    "mlp": ("hidden",),
    "kan": _KAN,
    "quantum": _CIRCUIT,
    "kan_quantum": (*_KAN, *_CIRCUIT),
}


@dataclass(frozen=True)
class Head:
    """What turns a backbone's features into logits.

    Args:
        kind: linear, mlp, kan, quantum (after a linear map to angles) or kan_quantum.
        dropout: The share of the features that training drops.
        hidden: The hidden widths of an MLP or a KAN.
        grid: The cells of each spline.
        splines: False replaces the KAN by an MLP of about its size.
        wires: The number of angles that the circuit is given.
        ansatz, layers, reupload: One of the zoo's circuits.
        circuit: Or your own, as ``{class_path: ..., weight_shapes: ...}``.
        entangle: False removes every multi-wire gate, and reads all wires.
        init: The circuit's first weights: uniform in [0, 2 pi], normal, or small.
        classical: True replaces the circuit by an MLP of about its size.
    """

    kind: str = "linear"
    dropout: float = 0.0
    hidden: Sequence[int] = (32,)
    grid: int = 5
    splines: bool = True
    wires: int = 8
    ansatz: AnsatzName = "chain"
    layers: int = 2
    entangle: bool = True
    reupload: bool = False
    circuit: dict[str, Any] | None = None
    init: Init = "small"
    classical: bool = False

    @classmethod
    def parse(cls, spec: HeadSpec) -> Self:
        """Read a kind's name, or a mapping of ``kind`` and the options that this kind has."""
        given = dict(spec) if isinstance(spec, Mapping) else {"kind": spec}
        if (kind := str(given.get("kind"))) not in _OPTIONS:
            raise InputError(f"head needs a kind from {', '.join(_OPTIONS)}, but it is {spec!r}")
        unused = _ANSATZ if given.get("circuit") else ()
        known = [name for name in ("kind", "dropout", *_OPTIONS[kind]) if name not in unused]
        if unknown := [name for name in given if name not in known]:
            raise InputError(
                f"this {kind} head has no option {unknown[0]!r}; choose from {', '.join(known)}"
            )
        return cls(**given)

    def __post_init__(self) -> None:
        def require(name: str, valid: bool, wanted: str) -> None:
            if not valid:
                raise InputError(f"head.{name} must be {wanted}, not {getattr(self, name)!r}")

        for field in fields(self):
            value = getattr(self, field.name)
            if field.type is bool:
                require(field.name, isinstance(value, bool), "true or false")
            elif field.type is int:
                require(field.name, _is_count(value), "a positive whole number")
        listed = isinstance(self.hidden, list | tuple)
        require("hidden", listed and all(map(_is_count, self.hidden)), "a list of widths")
        require(
            "dropout", isinstance(self.dropout, int | float) and 0 <= self.dropout < 1, "in [0, 1)"
        )

    @property
    def has_circuit(self) -> bool:
        return self.kind.endswith("quantum")

    def build(
        self,
        features: int,
        num_classes: int,
        noise: Noise = None,
        shots: int | None = None,
        backend: str = "auto",
    ) -> nn.Module:
        """Return a module from (B, features) to (B, classes) logits."""
        if not self.has_circuit and (noise or shots is not None):
            raise InputError(f"noise and shots need a quantum head, not a {self.kind} one")
        parts = OrderedDict[str, nn.Module]()
        if self.dropout:
            parts["dropout"] = nn.Dropout(self.dropout)
        if self.kind not in ("linear", "mlp"):  # Grids and angles both need a known scale.
            parts["norm"] = nn.LayerNorm(features, elementwise_affine=False)
        parts["dense"] = self._dense(features, self.wires if self.has_circuit else num_classes)
        if self.has_circuit:
            ansatz = (
                zoo_ansatz(
                    self.ansatz, self.wires, self.layers, num_classes, self.entangle, self.reupload
                )
                if self.circuit is None
                else _own_circuit(self.circuit).ansatz(self.wires, self.entangle)
            )
            parts["angles"] = Angles()
            parts["classifier"] = variational_classifier(
                ansatz, num_classes, self.init, noise, shots, backend, self.classical
            )
        return nn.Sequential(parts) if len(parts) > 1 else parts["dense"]

    def _dense(self, inputs: int, outputs: int) -> nn.Module:
        width = [inputs, *self.hidden, outputs]
        if self.kind.startswith("kan"):
            return kan_or_mlp(width, self.grid, (-3, 3), self.splines)
        return MLP(width) if self.kind == "mlp" else nn.Linear(inputs, outputs)


class Angles(nn.Module):
    """Squashes any numbers into (0, pi), over which a rotation's <Z> is monotonic."""

    def forward(self, values: Tensor) -> Tensor:
        return math.pi * values.sigmoid()


def kan_or_mlp(
    width: list[int], grid: int, grid_range: tuple[float, float], splines: bool
) -> nn.Module:
    """Return a KAN or, without ``splines``, an MLP of its depth and about its size."""
    kan = KAN(width, grid, grid_range=grid_range)
    return kan if splines else stand_in(kan)


def head_controls(spec: HeadSpec) -> Controls:
    """The controls of a head, for a model that takes it as ``head``. It traces a user's circuit."""
    head = Head.parse(spec)
    if not head.has_circuit:
        controls = Controls({}, [])
    elif head.circuit is not None and head.entangle and not head.classical:
        controls = circuit_controls(False, _own_circuit(head.circuit).why_no_twin(head.wires))
    else:
        controls = zoo_controls(head.classical, head.entangle and head.wires > 1)
    changes = dict(controls.twins)
    if head.kind.startswith("kan") and head.splines:
        changes["MLP for KAN"] = {"splines": False}
    given = spec if isinstance(spec, Mapping) else {"kind": spec}
    twins = {name: {"head": {**given, **change}} for name, change in changes.items()}
    return Controls(twins, controls.missing)


def _own_circuit(spec: object) -> OwnCircuit:
    if not isinstance(spec, Mapping) or set(spec) != {"class_path", "weight_shapes"}:
        raise InputError(
            "circuit must be like {class_path: my_module.my_circuit, weight_shapes: "
            f"{{weights: [2, 4, 3]}}}}, not {spec!r}"
        )
    return OwnCircuit(spec["class_path"], spec["weight_shapes"])


def _is_count(value: object) -> bool:
    return type(value) is int and value >= 1
