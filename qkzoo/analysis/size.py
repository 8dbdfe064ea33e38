"""Counts a model's parameters, qubits and gates."""

from collections.abc import Collection

import torch
from torch import Tensor, nn

from qkzoo.analysis.study import Size
from qkzoo.kan import KANLayer
from qkzoo.layers.probing import Part, recording
from qkzoo.quantum import QuantumLayer, Quanvolution


@torch.no_grad()
def measure_size(model: nn.Module, inputs: Tensor, frozen: Collection[str] = ()) -> Size:
    """Add up over all the circuits that a model runs. A KAN's pruned edges do not count.

    Args:
        model: In eval mode.
        inputs: A batch, which shows each circuit its number of inputs.
        frozen: The parts or parameters that were frozen in training, by their names. A model
            that is built anew has only those frozen that its own arguments name.
    """
    counts = {parameter: parameter.numel() for parameter in model.parameters()}
    for layer in _instances(model, KANLayer):
        counts[layer.coef] -= int((layer.mask == 0).sum()) * (layer.coef.shape[1] + 2)
    prefixes = tuple(f"{name}." for name in frozen)
    trainable = sum(
        counts[parameter]
        for name, parameter in model.named_parameters()
        if parameter.requires_grad and not f"{name}.".startswith(prefixes)
    )
    filters = _instances(model, Quanvolution)
    arrived = {each.layer: inputs.new_zeros(1, each.qubits) for each in filters}
    layers = _instances(model, QuantumLayer)
    with recording(layers) as received:
        if len(layers) > len(filters):
            model(inputs)
    arrived |= {layer: calls[0] for layer, calls in received.items()}
    circuits = [layer.summary(rows) for layer, rows in arrived.items()]
    return Size(
        sum(counts.values()),
        trainable=trainable,
        qubits=sum(circuit.wires for circuit in circuits),
        gates=sum(sum(circuit.gates.values()) for circuit in circuits),
    )


def _instances(model: nn.Module, kind: type[Part]) -> list[Part]:
    return [module for module in model.modules() if isinstance(module, kind)]
