"""QKAN: a re-uploading circuit with the graph of a Kolmogorov-Arnold network."""

import math
from collections.abc import Sequence
from typing import Literal, get_args

import torch
from torch import Tensor, nn

from qkzoo.analysis.results import Features
from qkzoo.errors import InputError
from qkzoo.layers.preprocessing import Standardize
from qkzoo.layers.preprocessing.components import PCA
from qkzoo.layers.preprocessing.squash import Squash
from qkzoo.layers.qkan.circuits import Gates, Tree, Wide
from qkzoo.layers.qkan.graph import Graph
from qkzoo.layers.qkan.warm_start import WarmStart
from qkzoo.layers.variational import Noise, zoo_controls
from qkzoo.zoo.classifier import Classifier

Layout = Literal["tree", "wide"]
MAX_DEGREE = 16
LONGEST_VECTOR = 128  # that a dense graph takes as it is


class QKAN(Classifier):
    """A circuit in which each edge of a KAN is a run of rotations by its input.

    From Toral, "Quantum Kolmogorov-Arnold Networks for top quark jet tagging" (ML4SCI 2026). The
    step ``ToCircuit`` gives it a trained KAN's graph and a warm start; on its own it has a dense
    graph and random angles. Unlike in the paper, <Z> gets a trained scale and bias, every input is
    squashed, and a factor that is pruned away stays as a constant. Both layouts are easy to
    simulate classically.

    Args:
        layout: tree is the paper's circuit, with a wire for each subnode of one hidden level.
            wide has a wire for each edge, and measures and encodes anew between layers.
        hidden: Each hidden level's number of nodes, or its [sum nodes, multiplication nodes].
        degree: How often an edge uploads its input.
        warm_start: How ``ToCircuit`` sets the angles. The two sine starts also upload sines.
        components: Without a teacher, an image or a vector of more than 128 features is reduced
            to this many principal components.
        entangle: Without it, a tree has no two-wire gates, and every wire is measured.
        classical: Replaces the circuit by Chebyshev series on the same graph.
        backend: auto for qkzoo's simulator, or a PennyLane device's name.
        noise: A device's name, such as manila, or a noise model. It acts on every wire.
        shots: Sample each expectation value from this many shots.
    """

    columns: Tensor

    def __init__(
        self,
        input_shape: Sequence[int],
        num_classes: int,
        layout: Layout = "wide",
        hidden: Sequence[int | list[int]] = (4,),
        degree: int = 4,
        warm_start: WarmStart = "distill",
        components: int = 8,
        entangle: bool = True,
        classical: bool = False,
        backend: str = "auto",
        noise: Noise = None,
        shots: int | None = None,
    ) -> None:
        super().__init__(input_shape, num_classes)
        for name, value, kind in (
            ("layout", layout, Layout),
            ("warm_start", warm_start, WarmStart),
        ):
            if value not in get_args(kind):
                raise InputError(
                    f"{name} must be one of {', '.join(get_args(kind))}, not {value!r}"
                )
        if not 1 <= degree <= MAX_DEGREE:
            raise InputError(f"degree must be 1 to {MAX_DEGREE}, not {degree}")
        if components < 1:
            raise InputError(f"components must be at least 1, not {components}")
        self.layout, self.warm_start = layout, warm_start
        self.entangle, self.classical = entangle, classical
        self._controls = zoo_controls(classical, layout == "tree" and entangle)
        encoding: Literal["sine", "arccos"] = "sine" if "sine" in warm_start else "arccos"
        self.gates = Gates(degree, encoding, backend, noise, shots)
        features = math.prod(input_shape)
        if len(input_shape) > 1 or features > LONGEST_VECTOR:
            features = min(features, components)
        self.lay_out(Graph.dense(features, hidden, 1 if num_classes == 2 else num_classes))

    def lay_out(self, graph: Graph, exact: bool = False) -> None:
        """Build the circuit of ``graph``, with new weights. ``exact`` ignores noise and shots."""
        like = next(self.parameters(), torch.empty(0))
        gates = Gates(self.gates.degree, self.gates.encoding) if exact else self.gates
        features = math.prod(self.input_shape)
        self.graph = graph
        self.reduce = nn.Sequential()
        if graph.features < features:  # Pixels share one scale; a vector's features get theirs.
            self.reduce.extend([Standardize((features,))] * (len(self.input_shape) == 1))
            self.reduce.append(PCA(features, graph.features))
        self.squash = Squash((graph.features,))
        self.register_buffer("columns", torch.tensor(graph.columns), persistent=False)
        self.network: Tree | Wide
        if self.layout == "tree" and not self.classical:
            self.network = Tree(graph, self.num_classes, gates, self.entangle)
        else:
            self.network = Wide(graph, gates, self.classical)
        for part in self.children():
            part.to(like).train(self.training)
        self.columns = self.columns.to(like.device)

    def forward(self, inputs: Tensor) -> Tensor:
        squashed = self.squash(self.reduce(inputs.flatten(1)))
        logits: Tensor = self.network(squashed.index_select(1, self.columns))
        return logits

    def features_used(self) -> Features:
        if self.reduce:
            return Features(components=self.graph.features)
        used = sorted({self.graph.columns[source] for source in self.graph.levels[0].sources})
        return Features(columns=used if len(used) < self.graph.features else None)

    def get_extra_state(self) -> Tensor:
        return self.graph.encode()

    def set_extra_state(self, state: Tensor) -> None:
        if (graph := Graph.decode(state)) != self.graph:
            with torch.random.fork_rng([]):
                self.lay_out(graph)
