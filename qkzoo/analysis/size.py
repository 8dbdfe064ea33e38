"""Counts a model's parameters, qubits and gates."""

import sys
from pkgutil import resolve_name
from typing import Any

import torch
from torch import Tensor, nn

from qkzoo.analysis.study import Size
from qkzoo.layers.probing import recording


@torch.no_grad()
def measure_size(model: nn.Module, inputs: Tensor) -> Size:
    """Add up over all the circuits that a model runs. A KAN's pruned edges do not count.

    Args:
        model: In eval mode.
        inputs: A batch, which shows each circuit its number of inputs.
    """
    parameters = sum(parameter.numel() for parameter in model.parameters())
    for layer in _instances(model, "qkzoo.kan.layer:KANLayer"):
        parameters -= int((layer.mask == 0).sum()) * (layer.coef.shape[1] + 2)
    filters = _instances(model, "qkzoo.quantum.quanvolution.layer:Quanvolution")
    arrived = {each.layer: inputs.new_zeros(1, each.qubits) for each in filters}
    layers = _instances(model, "qkzoo.quantum.layer:QuantumLayer")
    with recording(layers) as received:
        if len(layers) > len(filters):
            model(inputs)
    arrived |= {layer: calls[0] for layer, calls in received.items()}
    circuits = [layer.summary(rows) for layer, rows in arrived.items()]
    return Size(
        parameters,
        qubits=sum(circuit.wires for circuit in circuits),
        gates=sum(sum(circuit.gates.values()) for circuit in circuits),
    )


def _instances(model: nn.Module, name: str) -> list[Any]:
    """Return the modules of a class. One that nobody has imported has none, and stays so."""
    if name.partition(":")[0] not in sys.modules:
        return []
    kind = resolve_name(name)
    return [module for module in model.modules() if isinstance(module, kind)]
