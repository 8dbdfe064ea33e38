"""Variational classifiers: a circuit and its readout, or the classical twin of the two."""

import math
from collections import OrderedDict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, get_args

import torch
from torch import Tensor, nn

from qkzoo.errors import InputError
from qkzoo.layers.mlp import MLP, count_parameters, matched_width
from qkzoo.layers.readout import Readout
from qkzoo.quantum import QuantumLayer

AnsatzName = Literal["ring", "ising", "chain"]
Init = Literal["uniform", "normal", "small"]
Noise = str | dict[str, Any] | None
Twins = dict[str, dict[str, Any]]

NO_ENTANGLER = "its circuit has no entangling gate"
MAX_SIZE = 10_000  # wires x layers; tracing takes a few milliseconds for each
_TRIAL_SAMPLES = 2
_INITS: dict[str, Callable[[Tensor], Tensor]] = {
    "uniform": partial(nn.init.uniform_, a=0, b=2 * math.pi),
    "normal": nn.init.normal_,
    "small": partial(nn.init.normal_, std=0.1),
}


@dataclass(frozen=True)
class Ansatz:
    """A quantum function of ``wires`` inputs, before it has weights."""

    function: Callable[..., Any]
    weight_shapes: Mapping[str, Any]
    wires: int
    outputs: int | None = None  # None if only running it will tell
    unit_norm: bool = False  # whether its inputs must have norm 1


@dataclass(frozen=True)
class Controls:
    """A model's twins, and for each that it lacks the reason: "has no ... twin, as ..."."""

    twins: Twins
    missing: list[str]


class JoinedMeasurements(nn.Module):
    """Joins the (parts, B, size) that a circuit gives for a tuple, into (B, parts x size)."""

    def forward(self, values: Tensor) -> Tensor:
        return values.movedim(0, 1).flatten(1)


def zoo_ansatz(
    name: AnsatzName,
    wires: int,
    layers: int,
    num_classes: int,
    entangle: bool = True,
    reupload: bool = False,
) -> Ansatz:
    """Two classes are read from wire 0 alone, if every input can reach it; else all wires are."""
    from qkzoo.layers import ansatzes

    if name not in get_args(AnsatzName):
        raise InputError(f"ansatz must be one of {', '.join(get_args(AnsatzName))}, not {name!r}")
    if min(wires, layers) < 1 or wires * layers > MAX_SIZE:
        raise InputError(
            f"wires and layers must be at least 1, and their product at most {MAX_SIZE:,}, "
            f"not {wires} and {layers}"
        )
    entangle = entangle and wires > 1
    read = 1 if num_classes == 2 and entangle and layers >= wires else wires
    shapes: dict[str, tuple[int, ...]] = {"rotations": (layers, wires, 3)}
    if name == "ising" and entangle:
        shapes["couplings"] = (layers, wires - 1)
    function = partial(getattr(ansatzes, name), entangle=entangle, reupload=reupload, read=read)
    return Ansatz(function, shapes, wires, read)


def variational_classifier(
    ansatz: Ansatz,
    num_classes: int,
    init: Init = "uniform",
    noise: Noise = None,
    shots: int | None = None,
    backend: str = "auto",
    classical: bool = False,
) -> nn.Module:
    """Return a module from (B, wires) angles to logits; if ``classical``, an MLP of its size."""
    if init not in _INITS:
        raise InputError(f"init must be one of {', '.join(_INITS)}, not {init!r}")
    circuit = QuantumLayer(
        ansatz.function,
        ansatz.weight_shapes,
        _INITS[init],
        noise=noise,
        shots=shots,
        backend=backend,
    )
    parts = OrderedDict[str, nn.Module](circuit=circuit)
    if (outputs := ansatz.outputs) is None:
        values = _trial_outputs(circuit, ansatz)
        if values.ndim == 3:
            parts["join"] = JoinedMeasurements()
        outputs = values.numel() // _TRIAL_SAMPLES
    parts["readout"] = Readout(outputs, num_classes)
    head = nn.Sequential(parts)
    if classical:
        return MLP(matched_width([ansatz.wires, num_classes], count_parameters(head)))
    return head


def circuit_controls(classical: bool, why_not_unentangled: str | None) -> Controls:
    """The controls of a circuit, for a model whose arguments are ``classical`` and ``entangle``.

    Args:
        classical: Whether the model has no circuit, as it is the classical twin itself.
        why_not_unentangled: Why there is no twin without entanglement; None if there is one.
    """
    if classical:
        return Controls({}, [])
    twins: Twins = {"classical head": {"classical": True}}
    if why_not_unentangled:
        return Controls(twins, [lacks_unentangled_twin(why_not_unentangled)])
    return Controls({**twins, "no entanglement": {"entangle": False}}, [])


def zoo_controls(classical: bool, entangled: bool) -> Controls:
    """The controls of one of the zoo's circuits, which can always do without entanglement."""
    return circuit_controls(classical, None if entangled else NO_ENTANGLER)


def lacks_unentangled_twin(reason: str) -> str:
    return f"has no “no entanglement” twin, as {reason}"


@torch.no_grad()
def _trial_outputs(circuit: nn.Module, ansatz: Ansatz) -> Tensor:
    value = ansatz.wires**-0.5 if ansatz.unit_norm else 1.0
    outputs: Tensor = circuit(torch.full((_TRIAL_SAMPLES, ansatz.wires), value))
    if outputs.is_complex():
        raise InputError("the circuit gives complex numbers; return expval, var or probs")
    return outputs
