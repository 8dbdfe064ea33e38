"""Variational classifiers: a circuit and its readout, or the classical twin of the two."""

import math
from collections import OrderedDict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pkgutil import resolve_name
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

MAX_SIZE = 10_000  # wires x layers; tracing takes a few milliseconds for each
_INITS: dict[str, Callable[[Tensor], Tensor]] = {
    "uniform": partial(nn.init.uniform_, a=0, b=2 * math.pi),
    "normal": nn.init.normal_,
    "small": partial(nn.init.normal_, std=0.1),
}


@dataclass(frozen=True)
class Design:
    """A quantum function of ``wires`` inputs, before it has weights."""

    function: Callable[..., Any]
    weight_shapes: Mapping[str, Any]
    wires: int
    outputs: int | None = None  # None if only running it will tell


def zoo_ansatz(
    name: AnsatzName,
    wires: int,
    layers: int,
    num_classes: int,
    entangle: bool = True,
    reupload: bool = False,
) -> Design:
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
    return Design(function, shapes, wires, read)


def own_circuit(spec: object, wires: int) -> Design:
    """Import a user's function, given as ``{class_path: ..., weight_shapes: ...}``."""
    if not isinstance(spec, Mapping) or set(spec) != {"class_path", "weight_shapes"}:
        raise InputError(
            "circuit must be like {class_path: my_module.my_circuit, weight_shapes: "
            f"{{weights: [2, 4, 3]}}}}, not {spec!r}"
        )
    if not isinstance(shapes := spec["weight_shapes"], Mapping):
        raise InputError(f"circuit.weight_shapes must map names to shapes, not {shapes!r}")
    try:
        function = resolve_name(str(spec["class_path"]))
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(
            f"circuit.class_path {spec['class_path']} cannot be imported ({error}); "
            "run from the folder that holds it, or put that on PYTHONPATH"
        ) from error
    return Design(function, shapes, wires)


def variational_classifier(
    design: Design,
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
        design.function,
        design.weight_shapes,
        _INITS[init],
        noise=noise,
        shots=shots,
        backend=backend,
    )
    readout = Readout(design.outputs or _count_outputs(circuit, design.wires), num_classes)
    head = nn.Sequential(OrderedDict(circuit=circuit, readout=readout))
    if classical:
        return MLP(matched_width([design.wires, num_classes], count_parameters(head)))
    return head


def circuit_twins(classical: bool, entangled: bool) -> Twins:
    """The controls of a circuit, for a model whose arguments are ``classical`` and ``entangle``."""
    if classical:
        return {}
    unentangled = {"no entanglement": {"entangle": False}} if entangled else {}
    return {"classical head": {"classical": True}, **unentangled}


@torch.no_grad()
def _count_outputs(circuit: nn.Module, wires: int) -> int:
    outputs = circuit(torch.ones(2, wires))
    if outputs.ndim > 2 or outputs.is_complex():
        raise InputError(
            f"the circuit gives {outputs.dtype} {tuple(outputs.shape)} for two samples; "
            "return one real measurement, or a list (not a tuple) of them"
        )
    return int(outputs[0].numel())
