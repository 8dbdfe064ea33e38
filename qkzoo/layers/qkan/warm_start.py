"""Sets a circuit's angles from the trained KAN whose graph it has."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor, nn

from qkzoo.kan import KAN, chebyshev, least_squares, sine
from qkzoo.layers.preprocessing.squash import Squash
from qkzoo.layers.qkan.circuits import ChebyshevEdges, Gates, Tree, Wide, Wires
from qkzoo.layers.qkan.graph import Graph
from qkzoo.layers.qkan.reuploading import EDGE, angles_for, data_angles, response

WarmStart = Literal["chebyshev", "sine", "sine_constant", "random", "small_random", "distill"]

POINTS = 500  # at which an edge is sampled
_SPREADS = {"random": 1.0, "small_random": 0.1, "distill": 0.3}  # of angles that are drawn
_REACH = 0.98  # of [-1, 1], that a distilled edge's <Z> spans
_RIDGE = 1e-4  # keeps a fitted edge small where the data says nothing about it
_SHOTS = 1024  # a distilled tree's signal is to stand out from this many shots' noise
_BATCH = 512


@dataclass(frozen=True)
class EdgeReport:
    """How well one of the teacher's edges is matched."""

    layer: int
    input: str
    output: int  # the subnode
    function: str  # the basis or the formula that was fitted; empty if none was
    fit_r2: float | None
    circuit_r2: float | None = None  # of the edge's gates on a lone wire, up to scale and bias


@dataclass(frozen=True, eq=False)
class Curves:
    """A level's edges, each sampled alone along its input: (POINTS, edges) twice."""

    x: Tensor  # in [-1, 1]
    y: Tensor


@dataclass(frozen=True, eq=False)
class Teacher:
    """A trained KAN and its training inputs.

    Attributes:
        features: Maps flat raw inputs to what the KAN is fed.
        inputs: (N, features) raw inputs.
    """

    kan: KAN
    features: Callable[[Tensor], Tensor]
    inputs: Tensor

    def curves(self, index: int, squash: Squash, as_data: bool) -> Curves:
        """Fit ``squash`` to a layer's input, and sample the layer's edges behind it.

        The points are evenly spaced over the training range, or ``as_data`` at its quantiles.
        """
        seen = (
            list(self.kan.layer_inputs(self.features(self.inputs)))[index] if index else self.inputs
        )
        squash.fit([seen])
        squash.fitted.fill_(True)
        steps = torch.linspace(0, 1, POINTS)
        if as_data:
            points = seen.sort(0).values[(steps * (len(seen) - 1)).round().long()]
        else:
            low, high = squash(seen).clamp(-EDGE, EDGE).aminmax(dim=0)
            points = squash.inverse(low + steps[:, None] * (high - low))
        x = squash(points)
        if not index:
            x, points = x[:, self.kan.columns], self.features(points)[:, self.kan.columns]
        level = Graph.of(self.kan).levels[index]
        y = self.kan.layers[index].edge_outputs(points)[:, level.sources, level.targets]
        return Curves(x[:, level.sources], y)


@torch.no_grad()
def warm_start(
    network: Tree | Wide, squash: Squash, teacher: Teacher, method: WarmStart, gates: Gates
) -> list[tuple[Tensor | None, Tensor | None]]:
    """Set up ``network`` and the ``squash`` before it. Return each level's two kinds of R^2."""
    graph = Graph.of(teacher.kan)
    if isinstance(network, Tree):
        squashes = [squash, Squash((graph.levels[1].inputs,))]
    else:
        squashes = [layer.squash or squash for layer in network.layers]
    curves = [teacher.curves(k, each, method == "distill") for k, each in enumerate(squashes)]
    x = squash(teacher.inputs)[:, list(graph.columns)]
    outputs = teacher.kan(teacher.features(teacher.inputs))
    if isinstance(network, Tree):
        return _start_tree(network, teacher.kan, curves, method, x, outputs)
    fits = []
    for layer, theirs, nodes, each in zip(
        network.layers, teacher.kan.layers, teacher.kan.nodes, curves, strict=True
    ):
        layer.bias.copy_(theirs.bias)
        layer.nodes.shift.copy_(nodes.shift)
        fits.append(_start_wires(layer, each, method, gates.degree))
    if method == "distill":
        count = outputs.shape[1]
        _descend(network, lambda rows: _error(network(x[rows])[:, -count:], outputs[rows]), len(x))
    return [
        (fit, _circuit_r2(layer.circuit, layer.circuit.angles, each, gates))
        for fit, layer, each in zip(fits, network.layers, curves, strict=True)
    ]


def _start_wires(layer: Wires, curves: Curves, method: WarmStart, degree: int) -> Tensor | None:
    if method != "distill":
        angles, r2 = _angles(curves, method, degree)
        layer.circuit.angles.copy_(angles)
        layer.weight.fill_(1)
        return r2
    # Shrink each edge's polynomial into <Z>'s range, and let its weight and the bias undo that.
    coefficients, r2 = _fit(chebyshev(curves.x, degree), curves.y, _RIDGE)
    low, high = (coefficients @ chebyshev(torch.linspace(-1, 1, 2001), degree).T).aminmax(dim=1)
    middle, weight = (high + low) / 2, ((high - low) / 2 / _REACH).clamp(min=1e-6)
    coefficients[:, 0] -= middle
    coefficients = coefficients / torch.maximum(weight, 1e-4 * middle.abs())[:, None]
    is_series = isinstance(layer.circuit, ChebyshevEdges)
    layer.circuit.angles.copy_(coefficients if is_series else angles_for(coefficients))
    layer.weight.copy_(weight)
    layer.bias.add_(middle @ layer.incidence)
    return r2


def _start_tree(
    tree: Tree, kan: KAN, curves: list[Curves], method: WarmStart, x: Tensor, outputs: Tensor
) -> list[tuple[Tensor | None, Tensor | None]]:
    plan, circuit = tree.plan, tree.circuit
    (first, first_r2), (second, second_r2) = (_angles(c, method, plan.gates.degree) for c in curves)
    edges = [edge for edge, _ in plan.uploads]
    circuit.angles.copy_(first[edges])
    if method in _SPREADS:
        circuit.links.normal_(std=_SPREADS[method])
    else:
        starts = {"constant": kan.layers[0].bias, "product": torch.zeros(1), "output": second[:, 0]}
        circuit.links.copy_(torch.stack([starts[link.kind][link.origin] for link in plan.links]))
    if method == "distill":
        _distill_tree(tree, x, outputs)
    first[edges] = circuit.angles  # An edge that several outputs share is judged by one copy.
    return [(first_r2, _circuit_r2(circuit, first, curves[0], plan.gates)), (second_r2, None)]


def _distill_tree(tree: Tree, x: Tensor, outputs: Tensor) -> None:
    """Fit the angles, with the readout that is best for them solved for at every step."""

    def regress(z: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        """Return the slopes, and the mean squared error that they leave under shot noise."""
        noise = ((1 - z.square()).mean(0).clamp(min=0.01) / _SHOTS).diag()
        z, y = z - z.mean(0), y - y.mean(0)
        covariance = z.T @ y / len(z)
        slopes = torch.linalg.solve(z.T @ z / len(z) + noise, covariance)
        return slopes, y.square().mean(0).sum() - (slopes * covariance).sum()

    _descend(tree.circuit, lambda r: regress(tree.circuit(x[r]), outputs[r])[1], len(x), 1500, 0.05)
    z = tree.circuit(x)
    tree.standardize.fit([z])
    tree.standardize.fitted.fill_(True)
    tree.readout.weight.copy_(regress(z, outputs)[0].T * tree.standardize.std)
    tree.readout.bias.copy_(outputs.mean(0))


def _angles(curves: Curves, method: WarmStart, degree: int) -> tuple[Tensor, Tensor | None]:
    """Return the paper's angles, which are a fit's coefficients, with its R^2; or drawn ones."""
    if method in _SPREADS:
        return _SPREADS[method] * torch.randn(curves.x.shape[1], degree + 1), None
    if method == "chebyshev":
        return _fit(chebyshev(curves.x, degree), curves.y)
    waves = sine(curves.x, degree, constant=False)
    return _fit(nn.functional.pad(waves, (0, 1), value=method == "sine_constant"), curves.y)


def _fit(basis: Tensor, y: Tensor, ridge: float = 0.0) -> tuple[Tensor, Tensor]:
    """Fit (points, edges, terms) to (points, edges). Return (edges, terms), and each R^2."""
    _, edges, terms = basis.shape
    penalty = (ridge * len(y)) ** 0.5 * torch.eye(terms)[1:].expand(edges, -1, -1)
    design = torch.cat([basis.transpose(0, 1), penalty], 1)
    coefficients = least_squares(design, nn.functional.pad(y.T, (0, terms - 1))[..., None])[..., 0]
    residual = ((basis * coefficients).sum(-1) - y).square().mean(0)
    variance = y.var(0, correction=0)
    return coefficients, (1 - residual / variance).where(variance > 1e-12, torch.nan)


def _circuit_r2(circuit: nn.Module, angles: Tensor, curves: Curves, gates: Gates) -> Tensor:
    if isinstance(circuit, ChebyshevEdges):
        z = (chebyshev(curves.x, gates.degree) * angles).sum(-1)
    else:
        z = response(angles, data_angles(curves.x, gates.degree, gates.encoding))
    return _fit(torch.stack([torch.ones_like(z), z - z.mean(0)], -1), curves.y)[1]


def _error(ours: Tensor, theirs: Tensor) -> Tensor:
    return (ours - theirs).square().mean(0).sum()


def _descend(
    module: nn.Module,
    loss: Callable[[Tensor], Tensor],
    samples: int,
    steps: int = 200,
    rate: float = 1e-3,
) -> None:
    """Minimise the loss of random rows, with Adam on a one-cycle schedule."""
    parameters: Iterable[Tensor] = module.parameters()
    optimizer = torch.optim.Adam(parameters, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, rate, steps, pct_start=0.1)
    with torch.enable_grad():
        for _ in range(steps):
            loss(torch.randint(samples, (_BATCH,))).backward()
            optimizer.step()
            optimizer.zero_grad()
            schedule.step()
