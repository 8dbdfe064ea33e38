"""The steps of the KAN pipeline: prune a trained KAN, and turn it into formulas or a circuit."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TypeVar

from torch import Tensor

from qkzoo.kan import KAN
from qkzoo.layers.kan_graph import Graph
from qkzoo.layers.squash import even_sample
from qkzoo.layers.warm_start import EdgeReport, Teacher, warm_start
from qkzoo.zoo.classifier import Classifier, TrainingData
from qkzoo.zoo.kan import KANClassifier
from qkzoo.zoo.loading import load_weights
from qkzoo.zoo.qkan import QKAN
from qkzoo.zoo.steps import Step

Kind = TypeVar("Kind", bound=Classifier)


class Conversion(Step, ABC):
    """A step that changes what the model computes, so that its stage is scored before training."""

    def apply(self, previous: Classifier, model: Classifier, data: TrainingData) -> None:
        self.convert(previous, model, data)

    @abstractmethod
    def convert(
        self, previous: Classifier, model: Classifier, data: TrainingData
    ) -> list[EdgeReport]:
        """Do as ``apply`` does, and report on each edge that was refitted."""

    def _require(self, model: Classifier, kind: type[Kind], role: str) -> Kind:
        if not isinstance(model, kind):
            raise ValueError(
                f"the step {type(self).__name__} needs a {kind.__name__} {role}, "
                f"not a {type(model).__name__}; change the stage's model"
            )
        return model


class _Simplification(Conversion, ABC):
    """Changes the KAN of the stage before. Its twin, an MLP, only carries its weights over."""

    def convert(
        self, previous: Classifier, model: Classifier, data: TrainingData
    ) -> list[EdgeReport]:
        model = self._require(model, KANClassifier, "in its stage")
        load_weights(model, previous.state_dict())
        if not model.splines:
            return []
        x = model.features(even_sample(data.training_inputs()))
        return self.simplify(model.kan, x, previous.provenance.feature_names)

    @abstractmethod
    def simplify(self, kan: KAN, x: Tensor, names: list[str] | None) -> list[EdgeReport]:
        """Work in place, given the KAN's training inputs and their names."""


@dataclass(frozen=True)
class Prune(_Simplification):
    """Removes what attribution over the training part finds weak.

    No threshold exceeds half of the best score that it meets, so a path always remains.

    Args:
        inputs: The threshold for inputs.
        nodes: The threshold for hidden nodes.
        edges: The threshold for edges.
        fan_in: The most input edges that a subnode of the first layer keeps.
    """

    inputs: float = 0.01
    nodes: float = 0.04
    edges: float = 0.06
    fan_in: int | None = 2

    def simplify(self, kan: KAN, x: Tensor, names: list[str] | None) -> list[EdgeReport]:
        scores = kan.attribute(x)
        met = (scores.nodes[:1], scores.nodes[1:-1], scores.edges)
        inputs, nodes, edges = (
            min([threshold, *(float(part.max()) / 2 for part in parts)])
            for threshold, parts in zip((self.inputs, self.nodes, self.edges), met, strict=True)
        )
        kan.prune(x, inputs, nodes, edges, [self.fan_in, *[None] * (len(scores.edges) - 1)])
        return []


@dataclass(frozen=True)
class Symbolic(_Simplification):
    """Replaces each curve by c f(a x + b) + d, where a function of the library fits it.

    Args:
        min_r2: An edge that no function fits this well keeps its curve.
        functions: The names that f is chosen from; by default all of ``qkzoo.kan.FUNCTIONS``.
        simplicity: From 0 for the closest fit, to 1 for the simplest that reaches ``min_r2``.
    """

    min_r2: float = 0.85
    functions: list[str] | None = None
    simplicity: float = 0.3

    def simplify(self, kan: KAN, x: Tensor, names: list[str] | None) -> list[EdgeReport]:
        return [
            EdgeReport(
                fit.layer,
                _input_name(names, kan.columns.tolist(), fit.layer, fit.input),
                fit.output,
                fit.function if fit.applied else "",
                fit.r2,
            )
            for fit in kan.fit_symbolic(x, self.functions, self.min_r2, self.simplicity)
        ]


@dataclass(frozen=True)
class ToCircuit(Conversion):
    """Gives a QKAN the graph of the KAN before it, and the warm start that the QKAN names."""

    def convert(
        self, previous: Classifier, model: Classifier, data: TrainingData
    ) -> list[EdgeReport]:
        previous = self._require(previous, KANClassifier, "before it")
        model = self._require(model, QKAN, "in its stage")
        if not previous.splines:
            raise ValueError("the step ToCircuit needs a KAN before it; set splines to true")
        shape, graph = previous.input_shape, Graph.of(previous.float().kan)
        teacher = Teacher(
            previous.kan,
            lambda flat: previous.features(flat.unflatten(1, shape)),
            even_sample(data.training_inputs()).flatten(1),
        )
        model.lay_out(graph, exact=True)  # The start is the same on every backend.
        levels = warm_start(model.network, model.squash, teacher, model.warm_start, model.gates)
        weights = model.state_dict()
        model.lay_out(graph)
        load_weights(model, weights)
        basis = "chebyshev" if model.warm_start == "distill" else model.warm_start
        return [
            EdgeReport(
                index,
                _input_name(previous.provenance.feature_names, list(graph.columns), index, source),
                subnode,
                "" if fit is None else basis,
                _defined(fit, edge),
                _defined(circuit, edge),
            )
            for index, (fit, circuit) in enumerate(levels)
            for edge, (source, subnode) in enumerate(graph.levels[index].edges)
        ]


def _input_name(names: list[str] | None, columns: list[int], layer: int, source: int) -> str:
    if layer:
        return f"node {source}"
    return names[columns[source]] if names else f"x_{columns[source] + 1}"


def _defined(values: Tensor | None, edge: int) -> float | None:
    return None if values is None or math.isnan(value := float(values[edge])) else value
