"""Replaces a KAN's curves by the symbolic functions that fit them best."""

import math
from collections.abc import Iterable, Sequence, Sized
from dataclasses import dataclass

import torch
from torch import Tensor

from qkzoo.errors import InputError
from qkzoo.kan.checks import number_between
from qkzoo.kan.functions import FUNCTIONS, check_function
from qkzoo.kan.layer import KANLayer, SymbolicEdge
from qkzoo.kan.structure import Structure
from qkzoo.kan.symbolic.curve_fit import fit_curves

_CHUNK = 128  # Edges that are fitted at a time.


@dataclass(frozen=True)
class EdgeFit:
    """The best function for one edge, its R^2 over the samples, and whether it was applied."""

    layer: int
    input: int
    output: int
    function: str
    r2: float
    applied: bool


@torch.no_grad()
def fit_symbolic(
    kan: Structure,
    x: Tensor,
    functions: Sequence[str] | None,
    min_r2: float,
    simplicity: float,
    edges: Iterable[tuple[int, int, int]] | None,
) -> list[EdgeFit]:
    """Do ``KAN.fit_symbolic``."""
    names = list(FUNCTIONS if functions is None else functions)
    if isinstance(functions, str) or not names:
        raise InputError(f"functions must be a list of at least one name, got {functions!r}")
    for name in names:
        check_function(name)
    min_r2 = number_between("min_r2", min_r2, 0, 1)
    simplicity = number_between("simplicity", simplicity, 0, 1)
    complexity = torch.tensor([FUNCTIONS[name].complexity for name in names]).unsqueeze(1)

    fits = []
    stages = zip(kan.layers, _chosen(kan, edges), kan.layer_inputs(x), strict=True)
    for index, (layer, chosen, inputs) in enumerate(stages):
        if not chosen.any():
            continue
        ordered = inputs.double().sort(0).values
        parts = [fit_edges(layer, ordered, ends, names) for ends in chosen.nonzero().split(_CHUNK)]
        affine, r2 = (torch.cat(tensors, 1) for tensors in zip(*parts, strict=True))
        # pykan's trade: each step of complexity has to buy so many bits of residual.
        cost = simplicity * complexity + (1 - simplicity) * torch.log2(1 + 1e-5 - r2)
        passed = r2 >= min_r2
        best = torch.where(passed.any(0), cost.where(passed, math.inf).argmin(0), r2.argmax(0))
        symbolic = {(edge.input, edge.output): edge for edge in layer.symbolic_edges()}
        for e, ((i, o), f) in enumerate(zip(chosen.nonzero().tolist(), best.tolist(), strict=True)):
            fits.append(EdgeFit(index, i, o, names[f], float(r2[f, e]), bool(passed[f, e])))
            if passed[f, e]:
                symbolic[i, o] = SymbolicEdge(i, o, names[f], tuple(affine[f, e].tolist()))
                layer.mask[i, o] = 0
        layer.set_symbolic_edges(symbolic.values())
    return fits


def _chosen(kan: Structure, edges: Iterable[tuple[int, int, int]] | None) -> list[Tensor]:
    if edges is None:
        return [layer.mask.cpu() != 0 for layer in kan.layers]
    live = [layer.live.cpu() for layer in kan.layers]
    chosen = [torch.zeros_like(mask) for mask in live]
    for edge in edges:
        index, i, o = edge if isinstance(edge, Sized) and len(edge) == 3 else (-1, -1, -1)
        exists = 0 <= index < len(live) and 0 <= i < len(live[index])
        if not (exists and 0 <= o < live[index].shape[1] and live[index][i, o]):
            raise InputError(f"edges holds {edge!r}, not the (layer, input, output) of a live edge")
        chosen[index][i, o] = True
    return chosen


def fit_edges(layer: KANLayer, x: Tensor, ends: Tensor, names: list[str]) -> tuple[Tensor, Tensor]:
    """Return each function's a, b, c and d, (functions, edges, 4), and its R^2, on sorted x."""

    def curves_at(ranks: Tensor) -> Tensor:
        return layer.responses(x[ranks], ends).cpu()

    columns, sources = ends[:, 0].unique(return_inverse=True)
    return fit_curves([FUNCTIONS[name] for name in names], x.T[columns].cpu(), sources, curves_at)
