"""The two ways to lay a KAN's graph out on wires. Each maps inputs in [-1, 1] to logits."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, cast

import torch
from torch import Tensor, nn

from qkzoo.errors import InputError
from qkzoo.kan import chebyshev
from qkzoo.kan.nodes import Nodes
from qkzoo.layers.preprocessing import Standardize
from qkzoo.layers.preprocessing.squash import Squash
from qkzoo.layers.qkan.graph import Graph, Level
from qkzoo.layers.qkan.reuploading import Encoding, data_angles, upload
from qkzoo.layers.readout import Readout
from qkzoo.quantum import QuantumLayer

HIDDEN_WIDTH = 2.0  # in IQRs; a hidden node's tails matter more than an input's


@dataclass(frozen=True)
class Gates:
    """What all edges share: how they upload their input, and what simulates them."""

    degree: int
    encoding: Encoding
    backend: str = "auto"
    noise: str | dict[str, Any] | None = None
    shots: int | None = None

    def thetas(self, inputs: Tensor, count: int) -> list[Sequence[Tensor]]:
        """Return each of a sample's inputs' RZ angles."""
        angles = data_angles(inputs, self.degree, self.encoding)
        return [[angles[..., i, k] for k in range(self.degree)] for i in range(count)]

    def layer(self, circuit: Callable[..., Any], **shapes: tuple[int, ...]) -> Any:
        return QuantumLayer(
            circuit,
            shapes,
            nn.init.normal_,
            backend=self.backend,
            noise=self.noise,
            shots=self.shots,
        )


@dataclass(frozen=True)
class Link:
    """One trained angle outside the edges: RY on one wire, or IsingZZ and a CNOT onto the last."""

    kind: Literal["constant", "product", "output"]
    wires: tuple[int, ...]
    origin: int = 0  # a constant's subnode, or an output's edge in the second level


@dataclass(frozen=True)
class TreePlan:
    """A wire for each subnode, and for each of the KAN's outputs a tree of its own."""

    inputs: Level
    gates: Gates
    uploads: tuple[tuple[int, int], ...]  # each row of angles' edge and wire
    links: tuple[Link, ...]
    measured: tuple[int, ...]

    @classmethod
    def of(cls, graph: Graph, gates: Gates, entangle: bool) -> "TreePlan":
        if len(graph.levels) != 2:
            raise InputError(
                f"layout tree takes a KAN with one hidden level, not {len(graph.levels) - 1}; "
                "use --model.layout wide"
            )
        first, second = graph.levels
        uploads: list[tuple[int, int]] = []
        links: list[Link] = []
        roots: dict[int, int] = {}  # each output's wire, which is its first node's
        count = 0
        for edge, (node, output) in enumerate(second.edges):
            head = count
            for subnode in first.factors(node):
                entering = [(e, count) for e, to in enumerate(first.targets) if to == subnode]
                uploads += entering
                if not entering:  # A factor that is pruned away is still a constant.
                    links.append(Link("constant", (count,), subnode))
                if count > head and entangle:
                    links.append(Link("product", (count, head)))
                count += 1
            root = roots.setdefault(output, head)
            links.append(
                Link("output", (head, root) if entangle and root != head else (head,), edge)
            )
        measured = roots.values() if entangle else range(count)
        return cls(first, gates, tuple(uploads), tuple(links), tuple(measured))

    def circuit(self, inputs: Tensor, angles: Tensor, links: Tensor) -> list[Any]:
        import pennylane as qml

        thetas, sources = self.gates.thetas(inputs, self.inputs.inputs), self.inputs.sources
        for row, (edge, wire) in enumerate(self.uploads):
            upload(angles[row], thetas[sources[edge]], wire)
        for position, link in enumerate(self.links):
            if len(link.wires) == 1:
                qml.RY(links[position], link.wires)
            else:
                qml.IsingZZ(links[position], link.wires)
                qml.CNOT(link.wires)
        return [qml.expval(qml.Z(wire)) for wire in self.measured]


class Tree(nn.Module):
    """The paper's circuit: a subnode's edges follow one another on its wire, and CNOTs join wires.

    Its <Z> is a product of the wires' own, and may be tiny, so it is standardised for the readout.
    Without ``entangle`` every wire is measured instead.
    """

    def __init__(self, graph: Graph, num_classes: int, gates: Gates, entangle: bool) -> None:
        super().__init__()
        self.plan = plan = TreePlan.of(graph, gates, entangle)
        shapes = {"angles": (len(plan.uploads), gates.degree + 1), "links": (len(plan.links),)}
        self.circuit = gates.layer(plan.circuit, **shapes)
        self.standardize = Standardize((len(plan.measured),))
        self.readout = Readout(len(plan.measured), num_classes, scale=1.0)

    def forward(self, x: Tensor) -> Tensor:
        logits: Tensor = self.readout(self.standardize(self.circuit(x)))
        return logits


@dataclass(frozen=True)
class WirePlan:
    level: Level
    gates: Gates

    def circuit(self, inputs: Tensor, angles: Tensor) -> list[Any]:
        import pennylane as qml

        thetas = self.gates.thetas(inputs, self.level.inputs)
        for wire, source in enumerate(self.level.sources):
            upload(angles[wire], thetas[source], wire)
        return [qml.expval(qml.Z(wire)) for wire in range(len(self.level.edges))]


class ChebyshevEdges(nn.Module):
    """The classical twin of a wire for each edge: its ``angles`` are Chebyshev coefficients."""

    sources: Tensor

    def __init__(self, level: Level, degree: int) -> None:
        super().__init__()
        self.angles = nn.Parameter(torch.randn(len(level.edges), degree + 1) / (degree + 1))
        self.register_buffer("sources", torch.tensor(level.sources), persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        basis = chebyshev(x, self.angles.shape[1] - 1).index_select(1, self.sources)
        return (basis * self.angles).sum(-1)


class Wires(nn.Module):
    """One KAN layer with a wire for each edge. Weighted sums of their <Z> are the subnodes."""

    incidence: Tensor  # (edges, subnodes)

    def __init__(self, level: Level, gates: Gates, hidden: bool, classical: bool) -> None:
        super().__init__()
        count = len(level.edges)
        incidence = torch.eye(sum(level.arities))[level.targets]
        self.register_buffer("incidence", incidence, persistent=False)
        self.squash = Squash((level.inputs,), HIDDEN_WIDTH) if hidden else None
        self.circuit = (
            ChebyshevEdges(level, gates.degree)
            if classical
            else gates.layer(WirePlan(level, gates).circuit, angles=(count, gates.degree + 1))
        )
        self.weight = nn.Parameter(torch.randn(count) / (incidence @ incidence.sum(0)).sqrt())
        self.bias = nn.Parameter(torch.zeros(sum(level.arities)))
        self.nodes = Nodes(level.arities)

    def forward(self, x: Tensor) -> Tensor:
        measured = self.circuit(x if self.squash is None else self.squash(x))  # (B, edges)
        nodes: Tensor = self.nodes(measured @ (self.weight[:, None] * self.incidence) + self.bias)
        return nodes


class Wide(nn.Module):
    """A wire for each edge, measured and encoded anew between layers, for a KAN of any depth."""

    def __init__(self, graph: Graph, gates: Gates, classical: bool) -> None:
        super().__init__()
        layers = (Wires(level, gates, k > 0, classical) for k, level in enumerate(graph.levels))
        self.layers = cast(Sequence[Wires], nn.ModuleList(layers))

    def forward(self, x: Tensor) -> Tensor:
        for layer in self.layers:
            x = layer(x)
        return nn.functional.pad(x, (1, 0)) if x.shape[1] == 1 else x
