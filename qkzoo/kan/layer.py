"""The KAN layer: a learned function on every edge, summed at each output."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, cast, get_args

import torch
from torch import Tensor, nn

from qkzoo.errors import InputError
from qkzoo.kan import grids
from qkzoo.kan.bases import bspline, chebyshev, sine
from qkzoo.kan.checks import check_features, interval, number_between, sample_rows, whole_number
from qkzoo.kan.edges import EdgeWeights, batch_std, edge_moments, features, full_precision
from qkzoo.kan.functions import SymbolicEdges
from qkzoo.kan.kernels.fused import can_fuse, fused_edge_moments, fused_outputs
from qkzoo.kan.penalty import Penalty, outputs_and_penalty

Basis = Literal["bspline", "chebyshev", "sine"]

MOST_NODES = 10_000_000
_MOST_GRID = 2_000  # Moving the knots solves a dense system of this size for each input.
_MOST_DEGREE = 100
_MOST_COEFFICIENTS = 1 << 30  # 4 GiB
_CHUNK = 1 << 20  # Edge outputs worked out at a time.
_NAMES = ("knots", *EdgeWeights._fields)


@dataclass(frozen=True)
class SymbolicEdge:
    """The edge from ``input`` to ``output``, as c function(a x + b) + d."""

    input: int
    output: int
    function: str
    affine: tuple[float, ...]  # a, b, c, d


class KANLayer(nn.Module):
    """Maps (..., in_features) to (..., out_features), as ``nn.Linear`` does.

    Each edge is mask (scale_base silu(x) + scale_spline curve(x)), as in Liu et al., "KAN:
    Kolmogorov-Arnold Networks" (2024), and each output is the sum of its edges.

    Args:
        in_features: The number of inputs.
        out_features: The number of outputs.
        grid: A B-spline's number of cells, the Chebyshev degree, or the number of sine terms.
        k: The degree of the B-splines.
        basis: What the curves are made of. Chebyshev polynomials are taken of tanh(x).
        grid_range: The interval that the B-splines' cells divide at first.
        noise_scale: The size of the initial curves.

    Attributes:
        coef: The curves' coefficients, (inputs, terms, outputs).
        scale_base, scale_spline: Parameters, (inputs, outputs).
        knots: A buffer, (inputs, grid + 2k + 1). It has no columns for the other bases.
        mask: A buffer, (inputs, outputs): 0 where an edge is pruned or symbolic.
        bias: A buffer, (outputs,), which holds the means of pruned edges.
        symbolic: The symbolic edges, by the name of their function.
    """

    coef: nn.Parameter
    scale_base: nn.Parameter
    scale_spline: nn.Parameter
    knots: Tensor
    mask: Tensor
    bias: Tensor

    def __init__(
        self,
        in_features: int,
        out_features: int,
        grid: int = 5,
        k: int = 3,
        basis: Basis = "bspline",
        grid_range: tuple[float, float] = (-1.0, 1.0),
        noise_scale: float = 0.3,
    ) -> None:
        super().__init__()
        inputs = whole_number("in_features", in_features, 1, MOST_NODES)
        outputs = whole_number("out_features", out_features, 1, MOST_NODES)
        self.k = whole_number("k", k, 0, _MOST_DEGREE)
        self.basis = basis
        grid = self._checked_grid(grid, 1, inputs * outputs)
        noise = number_between("noise_scale", noise_scale) / grid
        if basis not in get_args(Basis):
            raise InputError(f"basis must be one of {', '.join(get_args(Basis))}, got {basis!r}")
        low, high = interval("grid_range", grid_range)

        knots, terms = torch.empty(inputs, 0), grid + 1
        if basis == "bspline":
            inner = torch.linspace(low, high, grid + 1).expand(inputs, -1)
            knots, terms = grids.extend(inner, self.k), grid + self.k
        scale = inputs**-0.5
        self.coef = nn.Parameter(noise * (torch.rand(inputs, terms, outputs) - 0.5))
        self.scale_base = nn.Parameter(scale * (2 * torch.rand(inputs, outputs) - 1))
        self.scale_spline = nn.Parameter(torch.full((inputs, outputs), scale))
        self.register_buffer("knots", knots)
        self.register_buffer("mask", torch.ones(inputs, outputs))
        self.register_buffer("bias", torch.zeros(outputs))
        self.symbolic = nn.ModuleDict()

    @property
    def in_features(self) -> int:
        return self.coef.shape[0]

    @property
    def out_features(self) -> int:
        return self.coef.shape[2]

    @property
    def grid(self) -> int:
        return self.coef.shape[1] - (self.k if self.basis == "bspline" else 1)

    @property
    def live(self) -> Tensor:
        """Which edges are not pruned, (inputs, outputs)."""
        live = self.mask != 0
        for group in self._groups():
            live[group.ends.unbind(1)] = True
        return live

    def forward(self, x: Tensor) -> Tensor:
        return self._run(x, None)[0]

    def forward_with_penalty(self, x: Tensor, penalty: Penalty) -> tuple[Tensor, Tensor]:
        """Return the output and the regulariser's value, to be added to the loss."""
        if not isinstance(penalty, Penalty):
            raise InputError(f"penalty must be a Penalty, as Penalty(l1=1e-3), got {penalty!r}")
        y, value = self._run(x, penalty)
        return y, value

    def edge_outputs(self, x: Tensor) -> Tensor:
        """Return each edge's own response: (..., inputs) -> (..., inputs, outputs)."""
        x, knots, weights = self._operands(x)
        with full_precision(x):
            values = features(x, self._basis(x, knots))
            edges = torch.einsum("...if,ifo->...io", values, weights.folded()).flatten(-2)
        for group in self._groups():
            index = group.ends[:, 0] * self.out_features + group.ends[:, 1]
            symbolic = group(x.reshape(-1, self.in_features).T).T.reshape(*x.shape[:-1], len(index))
            edges = edges.index_add(-1, index.to(x.device), symbolic)
        return edges.reshape(*x.shape, self.out_features)

    @torch.no_grad()
    def responses(self, x: Tensor, ends: Tensor) -> Tensor:
        """Return ``edge_outputs`` for a few edges, at the cost of those alone: (edges, samples).

        Args:
            x: (samples, inputs).
            ends: Each edge's input and output, (edges, 2), without repeats.
        """
        x, knots, weights = self._operands(x)
        sources, targets = ends.to(x.device).unbind(1)
        edges, folded = x.new_zeros(len(ends), len(x)), weights.folded()
        with full_precision(x):
            for i in sources[weights.mask[sources, targets] != 0].unique().tolist():
                column, leaving = x[:, i : i + 1], sources == i
                values = features(column, self._basis(column, knots[i : i + 1]))[:, 0]
                edges[leaving] = folded[i].T[targets[leaving]] @ values.T
        rows = torch.full(self.mask.shape, -1, device=x.device)
        rows[sources, targets] = torch.arange(len(ends), device=x.device)
        for group in self._groups():
            row = rows[group.ends.unbind(1)]
            if (asked := row >= 0).any():
                edges.index_add_(0, row[asked], group(x.T, asked))
        return edges

    @torch.no_grad()
    def edge_moments(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Return each edge's mean and standard deviation over x, each (inputs, outputs)."""
        x, knots, weights = self._operands(x)
        rows = x.reshape(-1, self.in_features)
        if self.basis == "bspline" and can_fuse(rows, knots, self.k):
            mean, std = fused_edge_moments(rows, knots, weights)
        else:
            with full_precision(x):
                mean, std = edge_moments(rows, self._basis(rows, knots), weights)
        if self.symbolic:
            symbolic = torch.cat([group.ends for group in self._groups()]).unique(dim=0)
            for ends in symbolic.split(_CHUNK // max(len(rows), 1) or 1):
                edges, where = self.responses(rows, ends), ends.unbind(1)
                mean[where], std[where] = edges.mean(1), batch_std(edges.T)
        return mean, std

    def edge_std(self, x: Tensor) -> Tensor:
        """Return each edge's standard deviation over the samples x, (inputs, outputs)."""
        return self.edge_moments(x)[1]

    @torch.no_grad()
    def update_grid(self, x: Tensor, uniformity: float = 0.02) -> None:
        """Move the knots to the quantiles of x, keeping the curves there. Other bases have none.

        Args:
            x: Training inputs.
            uniformity: From 0 for knots at the quantiles, to 1 for evenly spaced ones.
        """
        uniformity = number_between("uniformity", uniformity, 0, 1)
        check_features(x, self.in_features)
        rows = sample_rows(x)
        if self.basis == "bspline":
            self._move_knots(grids.adapted(self.knots, self.k, rows, uniformity), rows)

    @torch.no_grad()
    def refine(self, x: Tensor, grid: int) -> None:
        """Change the grid's size, keeping the curves at x. ``coef`` becomes a new parameter."""
        least = 1 if self.basis == "bspline" else self.grid
        grid = self._checked_grid(grid, least, self.mask.numel())
        check_features(x, self.in_features)
        rows = sample_rows(x)
        if self.basis == "bspline":
            self._move_knots(grids.subdivided(self.knots, self.k, grid), rows)
        else:
            self.assign(coef=nn.functional.pad(self.coef, (0, 0, 0, grid - self.grid)))

    def symbolic_edges(self) -> list[SymbolicEdge]:
        """List the symbolic edges, with their present parameters."""
        return [
            SymbolicEdge(i, o, group.function, tuple(affine))
            for group in self._groups()
            for (i, o), affine in zip(group.ends.tolist(), group.affine.tolist(), strict=True)
        ]

    def set_symbolic_edges(self, edges: Iterable[SymbolicEdge]) -> None:
        """Replace all symbolic edges. They add to the curves that ``mask`` leaves on."""
        by_function: dict[str, list[SymbolicEdge]] = {}
        for edge in edges:
            if not (0 <= edge.input < self.in_features and 0 <= edge.output < self.out_features):
                raise InputError(f"{edge} is not an edge of KANLayer({self.extra_repr()})")
            by_function.setdefault(edge.function, []).append(edge)
        groups = {}
        for function, members in sorted(by_function.items()):
            ends = torch.tensor([(edge.input, edge.output) for edge in members])
            affine = self.coef.new_tensor([edge.affine for edge in members])
            groups[function] = SymbolicEdges(function, ends, affine)
        self.symbolic = nn.ModuleDict(groups)

    @torch.no_grad()
    def assign(self, **tensors: Tensor) -> None:
        """Overwrite parameters and buffers by name; those whose shape changes are replaced."""
        for name, tensor in tensors.items():
            old = getattr(self, name)
            if old.shape == tensor.shape:
                old.copy_(tensor)
                continue
            new = old.new_empty(tensor.shape).copy_(tensor)
            trained = isinstance(old, nn.Parameter)
            setattr(self, name, nn.Parameter(new, old.requires_grad) if trained else new)

    def keep(self, inputs: Tensor, outputs: Tensor) -> None:
        """Shrink the layer to the inputs and outputs with these indices."""
        new_input = {old: new for new, old in enumerate(inputs.tolist())}
        new_output = {old: new for new, old in enumerate(outputs.tolist())}
        self.set_symbolic_edges(
            SymbolicEdge(new_input[edge.input], new_output[edge.output], edge.function, edge.affine)
            for edge in self.symbolic_edges()
            if edge.input in new_input and edge.output in new_output
        )
        per_edge = ("coef", "scale_base", "scale_spline", "mask")
        self.assign(**{name: getattr(self, name)[inputs][..., outputs] for name in per_edge})
        self.assign(knots=self.knots[inputs], bias=self.bias[outputs])

    def extra_repr(self) -> str:
        detail = f"k={self.k}" if self.basis == "bspline" else f"basis={self.basis}"
        return f"{self.in_features}, {self.out_features}, grid={self.grid}, {detail}"

    def _run(self, x: Tensor, penalty: Penalty | None) -> tuple[Tensor, ...]:
        rows, knots, weights = self._operands(x)
        if x.ndim != 2:
            rows = rows.reshape(-1, x.shape[-1])
        if self.basis == "bspline" and can_fuse(rows, knots, self.k):
            y, *value = fused_outputs(penalty, rows, knots, *weights)
        else:
            with full_precision(x):
                y, *value = outputs_and_penalty(rows, self._basis(rows, knots), weights, penalty)
        if self._groups():
            y = y + self._symbolic_sums(rows.T.contiguous()).T
        if x.ndim != 2:
            y = y.reshape(*x.shape[:-1], y.shape[1])
        if y.dtype != x.dtype:
            y = y.to(torch.promote_types(x.dtype, self.coef.dtype))
        return y, *value

    def _symbolic_sums(self, columns: Tensor) -> Tensor:
        """Add up the symbolic edges: (inputs, batch) -> (outputs, batch)."""
        sums = columns.new_zeros(self.out_features, columns.shape[1])
        for group in self._groups():
            ends = group.ends[:, 1].to(sums.device)
            if torch.compiler.is_exporting():  # LiteRT cannot run index_add.
                picks = nn.functional.one_hot(ends, self.out_features).T.to(sums)
                sums = sums + picks @ group(columns)
            else:
                sums = sums.index_add(0, ends, group(columns))
        return sums

    def _operands(self, x: Tensor) -> tuple[Tensor, Tensor, EdgeWeights]:
        """Check x, and bring it, the knots and the weights to one dtype of at least 32 bits."""
        try:  # Module.__getattr__ would take a tenth of a small layer's time.
            held = {**self._parameters, **self._buffers}
            knots, *tensors = cast("list[Tensor]", [held[name] for name in _NAMES])
        except KeyError:  # torch.nn.utils has made one of them a computed attribute.
            knots, *tensors = (getattr(self, name) for name in _NAMES)
        weights = EdgeWeights(*tensors)
        check_features(x, weights.coef.shape[0])
        given, stored = x.dtype, weights.coef.dtype
        dtype = torch.float64 if torch.float64 in (given, stored) else torch.float32
        if given == stored == dtype:
            return x, knots, weights
        return x.to(dtype), knots.to(dtype), EdgeWeights(*(w.to(dtype) for w in weights))

    def _basis(self, x: Tensor, knots: Tensor) -> Tensor:
        if self.basis == "bspline":
            return bspline(x, knots, self.k)
        return chebyshev(x.tanh(), self.grid) if self.basis == "chebyshev" else sine(x, self.grid)

    def _checked_grid(self, grid: int, least: int, edges: int) -> int:
        grid = whole_number("grid", grid, least, _MOST_GRID)
        count = edges * (grid + (self.k if self.basis == "bspline" else 1))
        if count > _MOST_COEFFICIENTS:
            raise InputError(
                f"{edges:,} edges with grid={grid} need {count:,} coefficients, and a layer holds "
                f"at most {_MOST_COEFFICIENTS:,}; use a narrower layer or a smaller grid"
            )
        return grid

    def _groups(self) -> Collection[SymbolicEdges]:
        return cast("Collection[SymbolicEdges]", self.symbolic._modules.values())

    def _move_knots(self, knots: Tensor, x: Tensor) -> None:
        self.assign(coef=grids.refit(self.coef, self.knots, knots, self.k, x), knots=knots)

    def _load_from_state_dict(self, state: Mapping[str, Any], prefix: str, *args: Any) -> None:
        """Take on a checkpoint's grid size and symbolic edges, so that its tensors fit."""
        coef = state.get(f"{prefix}coef")
        if coef is not None and coef.shape[::2] == self.coef.shape[::2]:
            growth = coef.shape[1] - self.coef.shape[1]
            if growth:
                knots = self.knots.shape[1] + growth if self.basis == "bspline" else 0
                self.assign(coef=coef, knots=self.knots.new_zeros(self.in_features, knots))
            start, end = f"{prefix}symbolic.", "._extra_state"
            saved = [
                SymbolicEdge(i, o, key[len(start) : -len(end)], (0, 0, 0, 0))
                for key in state
                if key.startswith(start) and key.endswith(end)
                for i, o in state[key].tolist()
            ]
            if [e.function for e in saved] != [e.function for e in self.symbolic_edges()]:
                self.set_symbolic_edges(saved)
        super()._load_from_state_dict(state, prefix, *args)
