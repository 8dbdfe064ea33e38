"""Converts to and from pykan, the reference implementation."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import nn

from qkzoo.errors import InputError
from qkzoo.kan.functions import FUNCTIONS
from qkzoo.kan.layer import KANLayer, SymbolicEdge
from qkzoo.kan.structure import Structure

_OUR_NAMES = {"x^0.5": "sqrt", "1/x^0.5": "1/sqrt(x)", "x^1.5": "sqrt(x)^3"}
_THEIR_NAMES = {"sqrt(x)^3": "x^1.5"}


def arguments_of(model: Any) -> dict[str, Any]:
    """Return the arguments that build a ``KAN`` of a pykan model's shape."""
    if not isinstance(getattr(model, "act_fun", None), nn.ModuleList):
        raise InputError(f"model must be a pykan KAN, got {type(model).__name__}")
    if not all(isinstance(layer.base_fun, nn.SiLU) for layer in model.act_fun):
        raise InputError(f"the model's base_fun must be 'silu', got {model.base_fun_name!r}")
    return {
        "width": [[int(count) for count in level] for level in model.width],
        "grid": [layer.coef.shape[2] - layer.k for layer in model.act_fun],
        "k": [layer.k for layer in model.act_fun],
        "mult_arity": model.mult_arity,
    }


@torch.no_grad()
def copy_from_pykan(kan: Structure, model: Any) -> None:
    """Fill a KAN of the same shape. pykan's node and subnode scales are folded into the edges."""
    columns = model.input_id.long().cpu()
    kan.columns, order = columns.sort()
    kan.in_features = int(columns.max()) + 1
    # Only prune_input leaves a module in base_fun_name: the one sign that trailing columns went.
    kan.accepts_wider = kan.in_features > len(columns) or not isinstance(model.base_fun_name, str)
    for index, (layer, nodes) in enumerate(zip(kan.layers, kan.nodes, strict=True)):
        theirs, sums = model.act_fun[index], nodes.sums
        first_factors = torch.tensor([0, *nodes.arities[:-1]]).cumsum(0)
        node_scale = torch.ones_like(layer.bias)
        node_scale[first_factors] = model.node_scale[index].to(node_scale)
        scale = node_scale * model.subnode_scale[index]
        bias = node_scale * model.subnode_bias[index]
        bias[:sums] += model.node_bias[index][:sums]
        nodes.shift.copy_(model.node_bias[index][sums:])
        layer.assign(
            knots=theirs.grid,
            coef=theirs.coef.mT,
            scale_base=theirs.scale_base * scale,
            scale_spline=theirs.scale_sp * scale,
            mask=theirs.mask,
            bias=bias,
        )
        if model.symbolic_enabled:
            layer.set_symbolic_edges(_symbolic_edges(model.symbolic_fun[index], scale.tolist()))
    kan.layers[0].keep(order, torch.arange(kan.layers[0].out_features))


def _symbolic_edges(theirs: Any, scale: list[float]) -> Iterator[SymbolicEdge]:
    for o, i in theirs.mask.nonzero().tolist():
        name = _OUR_NAMES.get(theirs.funs_name[o][i], theirs.funs_name[o][i])
        if name not in FUNCTIONS:
            raise InputError(f"edge {i} -> {o} has the custom function {name!r}; unfix it first")
        a, b, c, d = theirs.affine[o, i].tolist()
        factor = scale[o] * float(theirs.mask[o, i])
        yield SymbolicEdge(i, o, name, (a, b, c * factor, d * factor))


@torch.no_grad()
def to_pykan(kan: Structure) -> Any:
    """Do ``KAN.to_pykan``."""
    if (basis := kan.layers[0].basis) != "bspline":
        raise InputError(f"pykan has only B-splines, and this model's basis is {basis!r}")
    sizes, degrees = [layer.grid for layer in kan.layers], [layer.k for layer in kan.layers]
    if 0 in degrees:
        raise InputError("pykan needs k of at least 1, and this model has k=0")
    arities = [[], *(list(nodes.arities[nodes.sums :]) for nodes in kan.nodes)]
    distinct = {arity for level in arities for arity in level} or {2}
    pruned = kan.accepts_wider or len(kan.columns) < kan.in_features
    with _generators_kept():
        from kan import MultKAN

        model = MultKAN(
            [[len(kan.columns), 0], *([nodes.sums, nodes.products] for nodes in kan.nodes)],
            grid=sizes if len(set(sizes)) > 1 else sizes[0],
            k=degrees if len(set(degrees)) > 1 else degrees[0],
            mult_arity=arities if len(distinct) > 1 else distinct.pop(),
            base_fun=nn.SiLU() if pruned else "silu",  # As prune_input leaves it.
            auto_save=False,
        )
    coef = kan.layers[0].coef
    nn.Module.to(model, coef.dtype).to(coef.device)  # pykan's own `to` takes only a device.
    model.input_id = kan.columns.clone()
    for index, (layer, nodes) in enumerate(zip(kan.layers, kan.nodes, strict=True)):
        _fill(model.act_fun[index], model.symbolic_fun[index], layer)
        model.subnode_bias[index].copy_(layer.bias)
        model.node_bias[index][nodes.sums :] = nodes.shift
    return model


def _fill(splines: Any, symbolic: Any, layer: KANLayer) -> None:
    splines.grid.data = layer.knots.clone()
    splines.coef.data = layer.coef.mT.clone(memory_format=torch.contiguous_format)
    splines.scale_base.copy_(layer.scale_base)
    splines.scale_sp.copy_(layer.scale_spline)
    splines.mask.copy_(layer.mask)
    for edge in layer.symbolic_edges():
        symbolic.fix_symbolic(
            edge.input, edge.output, _THEIR_NAMES.get(edge.function, edge.function)
        )
        symbolic.affine[edge.output, edge.input] = layer.coef.new_tensor(edge.affine)
        symbolic.mask[edge.output, edge.input] = 1


@contextmanager
def _generators_kept() -> Iterator[None]:
    """Undo the reseeding of torch, numpy and ``random`` that pykan's constructor does."""
    python, numpy = random.getstate(), np.random.get_state()  # noqa: NPY002
    try:
        with torch.random.fork_rng(devices=range(torch.cuda.device_count())):
            yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)  # noqa: NPY002
