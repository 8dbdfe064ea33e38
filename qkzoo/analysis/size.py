"""Counts a model's parameters, qubits and gates."""

import sys
from contextlib import ExitStack

import torch
from torch import Tensor, nn

from qkzoo.analysis.runs import Size
from qkzoo.kan import KANLayer
from qkzoo.layers.backbones import Backbones
from qkzoo.quantum import Quanvolution


@torch.no_grad()
def measure_size(model: nn.Module, inputs: Tensor) -> Size:
    """Add up over all of a model's circuits. A KAN's pruned edges do not count.

    Args:
        model: In eval mode.
        inputs: A batch, which shows each circuit its number of inputs.
    """
    parameters = sum(parameter.numel() for parameter in model.parameters())
    circuits: dict[nn.Module, tuple[int, int]] = {}  # qubits and gates
    backbones = None
    for module in model.modules():
        if isinstance(module, KANLayer):
            parameters -= int((module.mask == 0).sum()) * (module.coef.shape[1] + 2)
        elif isinstance(module, Quanvolution):
            gates = module.qubits * len(module.encoding) + len(module.gates)
            circuits[module] = module.qubits, gates
        elif isinstance(module, Backbones) and type(model).__name__ == "HNNQCn":
            backbones = module.count
    for layer, arrived in _circuit_inputs(model, inputs).items():
        summary = layer.summary(arrived)  # type: ignore[operator]
        circuits[layer] = summary.wires, sum(summary.gates.values())
    qubits, gates = (sum(circuit[k] for circuit in circuits.values()) for k in (0, 1))
    return Size(parameters, qubits, gates, backbones)


def _circuit_inputs(model: nn.Module, inputs: Tensor) -> dict[nn.Module, Tensor]:
    """Return what reaches each QuantumLayer that the model runs."""
    if "qkzoo.quantum.layer" not in sys.modules:  # There is none, and PennyLane is slow to import.
        return {}
    from qkzoo.quantum import QuantumLayer

    owned = {part for m in model.modules() if isinstance(m, Quanvolution) for part in m.modules()}
    layers = [m for m in model.modules() if isinstance(m, QuantumLayer) and m not in owned]
    arrived: dict[nn.Module, Tensor] = {}
    with ExitStack() as hooks:
        for layer in layers:
            hooks.enter_context(
                layer.register_forward_pre_hook(lambda m, args: arrived.update({m: args[0]}))
            )
        if layers:
            model(inputs)
    return arrived
