"""Merges networks of one architecture into a single network with that many times the groups.

Member i owns the i-th share of the channels of every tensor. That holds through convolutions,
BatchNorm, and whatever treats each channel alone. So the networks are traced, and merged only if
every operation is known to be of those kinds; the merged network runs the members' own ``forward``.
"""

import copy
import operator
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, fx, nn

from qkzoo.layers.backbones.layers import StackedConv, StackedMaxPool, StackedNorm

ACTIVATIONS = {
    *(nn.Identity, nn.ReLU, nn.ReLU6, nn.LeakyReLU, nn.ELU, nn.GELU, nn.SiLU, nn.Mish),
    *(nn.Hardswish, nn.Hardsigmoid, nn.Sigmoid, nn.Tanh),
}
POOLS = {nn.MaxPool2d, nn.AvgPool2d, nn.AdaptiveAvgPool2d, nn.AdaptiveMaxPool2d}
ELEMENTWISE = {operator.add, operator.mul, torch.relu, torch.sigmoid, "relu", "sigmoid"}


def stack(members: Sequence[nn.Module], example: Tensor) -> nn.Module | None:
    """Return a network from (B, count * C, H, W) to the members' outputs, concatenated.

    ``example`` is an input of one member. Returns None unless merging is sure to be exact.
    """
    if not _alike(members):
        return None
    network = copy.deepcopy(members[0])
    graphs = _trace(network)
    if not graphs or not all(_keeps_members_apart(network, graph, example) for graph in graphs):
        return None
    _merge_layers(network, members, _activations_after_norms(network, graphs))
    # A forward that reads a layer's width, to scale by it for instance, has now changed.
    if list(map(str, _trace(network))) != list(map(str, graphs)):
        return None
    modes = {path: layer.training for path, layer in members[0].named_modules()}
    for path, layer in network.named_modules():
        if path in modes:
            layer.train(modes[path])
    return network


def _merge_layers(
    network: nn.Module, members: Sequence[nn.Module], followers: dict[str, str]
) -> None:
    for path, layer in list(network.named_modules()):
        if not _is_stackable(layer):
            continue
        peers: list[Any] = [member.get_submodule(path) for member in members]
        if isinstance(layer, nn.Conv2d):
            network.set_submodule(path, StackedConv(peers))
        elif path in followers:
            network.set_submodule(path, StackedNorm(peers, network.get_submodule(followers[path])))
            network.set_submodule(followers[path], nn.Identity())
        elif isinstance(layer, nn.BatchNorm2d):
            network.set_submodule(path, StackedNorm(peers, getattr(layer, "act", nn.Identity())))
        elif isinstance(layer, nn.MaxPool2d) and not layer.ceil_mode:
            network.set_submodule(path, StackedMaxPool(layer))


def _alike(members: Sequence[nn.Module]) -> bool:
    """Whether the members differ in tensor values only, share nothing, and have no hooks."""
    internals = set(vars(nn.Module())) - {"training"}

    def outline(member: nn.Module) -> list[object]:
        layers = [
            (path, type(layer), repr({k: v for k, v in vars(layer).items() if k not in internals}))
            for path, layer in member.named_modules(remove_duplicate=False)
        ]
        tensors = [
            (name, x.shape, x.dtype, x.device, x.requires_grad, None if x.ndim else x.item())
            for name, x in member.state_dict(keep_vars=True).items()
        ]
        return [layers, tensors]

    together = nn.ModuleList(members)
    layers = [layer for _, layer in together.named_modules(remove_duplicate=False)]
    parts = [*layers, *together.state_dict(keep_vars=True).values()]
    hooks = [name for name in internals if name.endswith("_hooks")]
    first = outline(members[0])
    return (
        len(set(map(id, parts))) == len(parts)
        and not any(vars(layer)[name] for layer in layers for name in hooks)
        and all(outline(member) == first for member in members[1:])
    )


class _Tracer(fx.Tracer):
    def is_leaf_module(self, m: nn.Module, module_qualified_name: str) -> bool:
        whole = nn.BatchNorm2d, StackedConv, StackedNorm, StackedMaxPool
        return isinstance(m, whole) or super().is_leaf_module(m, module_qualified_name)


def _trace(network: nn.Module) -> list[fx.Graph]:
    """Return the training graph and the eval graph, or neither. Leaves the network in eval mode."""
    try:
        return [_Tracer().trace(network.train(mode)) for mode in (True, False)]
    except Exception:  # Tracing runs foreign code, which fails in any way on a symbolic input.
        return []


def _keeps_members_apart(network: nn.Module, graph: fx.Graph, example: Tensor) -> bool:
    owners = {name.rpartition(".")[0] for name in network.state_dict()}
    if not all(_is_stackable(network.get_submodule(path)) for path in owners):
        return False
    if not all(_is_channelwise(network, node) for node in graph.nodes):
        return False
    interpreter = fx.Interpreter(network, garbage_collect_values=False, graph=graph)
    with torch.no_grad():
        interpreter.run(example.clone())
    for node in graph.nodes:
        inputs: list[Any] = [interpreter.env[source] for source in node.all_input_nodes]
        # Broadcasting over channels would mix members; so would a layer that took them for rows.
        if len({(x.ndim, x.shape[1]) for x in inputs}) > 1:
            return False
        if type(_layer(network, node)) in POOLS and inputs[0].ndim != 4:
            return False
    return True


def _is_channelwise(network: nn.Module, node: fx.Node) -> bool:
    if node.op == "call_module":
        return _is_stackable(network.get_submodule(str(node.target)))
    if node.op in ("call_function", "call_method"):
        if node.target in ("mean", torch.mean):
            return node.args[1:2] in (((2, 3),), ([2, 3],))
        if node.target in ("flatten", torch.flatten):
            return node.args[1:] == (1,) and not node.kwargs
        return node.target in ELEMENTWISE
    return node.op == "output" or (node.op == "placeholder" and not node.args)


def _is_stackable(layer: nn.Module) -> bool:
    """Types must match exactly, because a subclass may compute anything."""
    if type(layer) is nn.Conv2d:
        return layer.padding_mode == "zeros" and not isinstance(layer.padding, str)
    if isinstance(layer, nn.BatchNorm2d):
        plain = type(layer) is nn.BatchNorm2d or _is_timm_norm(layer)
        return plain and layer.affine and layer.track_running_stats and layer.bias is not None
    if type(layer) is nn.Flatten:
        return (layer.start_dim, layer.end_dim) == (1, -1)
    if type(layer) in POOLS:
        return not getattr(layer, "return_indices", False)
    return type(layer) in ACTIVATIONS or type(layer) is nn.Dropout


def _is_timm_norm(layer: nn.Module) -> bool:
    from timm.layers.norm_act import BatchNormAct2d

    return (
        type(layer) is BatchNormAct2d
        and type(layer.drop) is nn.Identity
        and type(layer.act) in ACTIVATIONS
    )


def _layer(network: nn.Module, node: fx.Node) -> nn.Module | None:
    return network.get_submodule(str(node.target)) if node.op == "call_module" else None


def _activations_after_norms(network: nn.Module, graphs: list[fx.Graph]) -> dict[str, str]:
    """Pair the paths of a BatchNorm and an activation that are only ever called in that order."""

    def follower(node: fx.Node) -> fx.Node | None:
        user = next(iter(node.users)) if len(node.users) == 1 else None
        return follower(user) if user and type(_layer(network, user)) is nn.Identity else user

    calls = [node for graph in graphs for node in graph.nodes if node.op == "call_module"]
    pairs = {}
    for path, layer in network.named_modules():
        if type(layer) is nn.BatchNorm2d:
            after = {follower(node) for node in calls if node.target == path}
            first = next(iter(after), None)
            if first is None or type(_layer(network, first)) not in ACTIVATIONS:
                continue
            if after == {node for node in calls if node.target == first.target}:
                pairs[path] = str(first.target)
    return pairs
