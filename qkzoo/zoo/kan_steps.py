"""The steps of the KAN pipeline: prune a trained KAN, and turn it into formulas or a circuit."""

import math
from abc import ABC, abstractmethod
from copy import deepcopy
from dataclasses import dataclass, field
from typing import TypeVar

import torch
from torch import Tensor

from qkzoo.errors import InputError
from qkzoo.kan import KAN
from qkzoo.kan.checks import number_between, whole_number
from qkzoo.kan.functions import check_function
from qkzoo.kan.symbolic.selection import select_terms
from qkzoo.layers.preprocessing.squash import even_sample
from qkzoo.layers.qkan.circuits import Tree
from qkzoo.layers.qkan.graph import Graph
from qkzoo.layers.qkan.warm_start import EdgeReport, Teacher, warm_start
from qkzoo.zoo.classifier import Classifier
from qkzoo.zoo.kan import KANClassifier
from qkzoo.zoo.loading import load_weights
from qkzoo.zoo.qkan import QKAN
from qkzoo.zoo.steps import Step
from qkzoo.zoo.validation_guard import TOLERANCE, StageData, ValidationGuard, training_sample

Kind = TypeVar("Kind", bound=Classifier)
_STRENGTHS = (1, 1 / 2, 1 / 4, 1 / 8, 1 / 16, 1 / 32)
_TREE_ATTEMPTS = 3
_SELECTION_SAMPLES = 20_000


class Conversion(Step, ABC):
    """A step that changes what the model computes, so that its stage is scored before training."""

    def apply(self, previous: Classifier, model: Classifier, data: StageData) -> None:
        self.convert(previous, model, data)

    @abstractmethod
    def convert(self, previous: Classifier, model: Classifier, data: StageData) -> list[EdgeReport]:
        """Do as ``apply`` does, and report on each edge that was refitted."""

    def _require(self, model: Classifier, kind: type[Kind], role: str) -> Kind:
        if not isinstance(model, kind):
            raise InputError(
                f"the step {type(self).__name__} needs a {kind.__name__} {role}, "
                f"not a {type(model).__name__}; change the stage's model"
            )
        return model


class _Simplification(Conversion, ABC):
    """Changes the KAN of the stage before, as far as validation allows.

    A result that falls short is refitted briefly. If it still does, the step starts over at half
    the strength, and in the end leaves the KAN whole. A KAN's twin, an MLP, is only carried over.
    """

    tolerance: float

    def __post_init__(self) -> None:
        number_between("tolerance", self.tolerance, 0, 1)

    def convert(self, previous: Classifier, model: Classifier, data: StageData) -> list[EdgeReport]:
        model = self._require(model, KANClassifier, "in its stage")
        load_weights(model, previous.state_dict())
        if not model.splines:
            return []
        model.prepare(data)
        guard = ValidationGuard(model, data, self.tolerance)
        x = model.features(even_sample(data.training_inputs()))
        for strength in _STRENGTHS:
            edges = self.simplify(model.kan, x, previous.provenance.feature_names, strength)
            if guard.margin(model) < 0:
                guard.refit(model)
            if guard.margin(model) >= 0:
                return edges
            load_weights(model, previous.state_dict())
        return []

    @abstractmethod
    def simplify(
        self, kan: KAN, x: Tensor, names: list[str] | None, strength: float
    ) -> list[EdgeReport]:
        """Work in place, given the KAN's training inputs and their names. Full strength is 1."""


@dataclass(frozen=True)
class Prune(_Simplification):
    """Removes what attribution over the training part finds weak, as far as validation allows.

    No threshold exceeds half of the best score that it meets, so a path always remains.

    Args:
        inputs: The threshold for inputs.
        nodes: The threshold for hidden nodes.
        edges: The threshold for edges.
        fan_in: The most input edges that a subnode of the first layer keeps.
        tolerance: The most that validation's balanced accuracy or AUC may fall. Until that holds,
            the thresholds are halved and ``fan_in`` is doubled. 1 accepts any fall.
    """

    inputs: float = 0.01
    nodes: float = 0.04
    edges: float = 0.06
    fan_in: int | None = 2
    tolerance: float = TOLERANCE

    def simplify(
        self, kan: KAN, x: Tensor, names: list[str] | None, strength: float
    ) -> list[EdgeReport]:
        scores = kan.attribute(x)
        met = (scores.nodes[:1], scores.nodes[1:-1], scores.edges)
        inputs, nodes, edges = (
            strength * min([threshold, *(float(part.max()) / 2 for part in parts)])
            for threshold, parts in zip((self.inputs, self.nodes, self.edges), met, strict=True)
        )
        fan_in = None if self.fan_in is None else round(self.fan_in / strength)
        kan.prune(x, inputs, nodes, edges, [fan_in, *[None] * (len(scores.edges) - 1)])
        return []


@dataclass(frozen=True)
class Symbolic(_Simplification):
    """Replaces each curve by c f(a x + b) + d, where a function of the library fits it.

    Args:
        min_r2: An edge that no function fits this well keeps its curve.
        functions: The names that f is chosen from; by default all of ``qkzoo.kan.FUNCTIONS``.
        simplicity: From 0 for the closest fit, to 1 for the simplest that reaches ``min_r2``.
        tolerance: The most that validation's balanced accuracy or AUC may fall. Until that holds,
            ``min_r2`` moves halfway to 1. 1 accepts any fall.
    """

    min_r2: float = 0.85
    functions: list[str] | None = None
    simplicity: float = 0.3
    tolerance: float = TOLERANCE

    def simplify(
        self, kan: KAN, x: Tensor, names: list[str] | None, strength: float
    ) -> list[EdgeReport]:
        min_r2 = 1 - strength * (1 - self.min_r2)
        return [
            EdgeReport(
                fit.layer,
                _input_name(names, kan.columns.tolist(), fit.layer, fit.input),
                fit.output,
                fit.function if fit.applied else "",
                fit.r2,
            )
            for fit in kan.fit_symbolic(x, self.functions, min_r2, self.simplicity)
        ]


@dataclass(frozen=True)
class Shorten(Conversion):
    """Turns a KAN without hidden levels into a sum of a few terms, each of one feature.

    Terms are chosen stepwise, by the likelihood of the training part.

    Args:
        terms: The most terms, beside a constant; with more than two classes, for each class.
        functions: What a term may apply to its feature, from ``qkzoo.kan.FUNCTIONS``. The feature
            as it is can always be chosen.
        price: The log-likelihood that each number of a term has to add. Akaike's information
            criterion asks for 1; a higher price gives fewer and plainer terms.
    """

    terms: int = 6
    functions: list[str] = field(default_factory=lambda: ["x^2", "tanh", "gaussian"])
    price: float = 2.0

    def __post_init__(self) -> None:
        whole_number("terms", self.terms, 1)
        number_between("price", self.price)
        for name in self.functions:
            check_function(name)

    def convert(self, previous: Classifier, model: Classifier, data: StageData) -> list[EdgeReport]:
        model = self._require(model, KANClassifier, "in its stage")
        load_weights(model, previous.state_dict())
        if not model.splines:
            return []
        if len(model.kan.layers) > 1:
            raise InputError(
                "the step Shorten needs a KAN without hidden levels; set --model.hidden '[]'"
            )
        model.prepare(data)
        inputs, labels = training_sample(data, model.input_shape)
        generator = torch.Generator().manual_seed(0)  # Every rank must come to the same model.
        rows = torch.randperm(len(labels), generator=generator)[:_SELECTION_SAMPLES]
        x, labels = model.features(inputs[rows]), labels[rows]
        by_class = model.class_weights
        weights = torch.ones(len(rows)) if by_class is None else by_class[labels]
        select_terms(
            model.kan, x, labels, weights / weights.mean(), self.terms, self.functions, self.price
        )
        return []


@dataclass(frozen=True)
class ToCircuit(Conversion):
    """Gives a QKAN the graph of the KAN before it, and the warm start that the QKAN names.

    A tree of many edges may fail to learn from its teacher. If validation shows that, a tree is
    distilled from a teacher that is pruned further, and the best on validation is kept.
    """

    def convert(self, previous: Classifier, model: Classifier, data: StageData) -> list[EdgeReport]:
        previous = self._require(previous, KANClassifier, "before it")
        model = self._require(model, QKAN, "in its stage")
        if not previous.splines:
            raise InputError("the step ToCircuit needs a KAN before it; set splines to true")
        edges = self._start(previous, model, data)
        if isinstance(model.network, Tree) and model.warm_start == "distill":
            edges = self._improve_tree(previous, model, data, edges)
        weights = model.state_dict()
        model.lay_out(model.graph)  # now with its backend, noise and shots
        load_weights(model, weights)
        return edges

    def _improve_tree(
        self, previous: KANClassifier, model: QKAN, data: StageData, edges: list[EdgeReport]
    ) -> list[EdgeReport]:
        guard, teacher = ValidationGuard(previous, data, TOLERANCE), deepcopy(previous)
        x = teacher.features(even_sample(data.training_inputs()))
        attempts = [(guard.margin(model), deepcopy(model.state_dict()), edges)]
        while attempts[-1][0] < 0 and len(attempts) < _TREE_ATTEMPTS:
            Prune().simplify(teacher.kan, x, None, strength=1)
            guard.refit(teacher)
            edges = self._start(teacher, model, data)
            attempts.append((guard.margin(model), deepcopy(model.state_dict()), edges))
        _, weights, edges = max(attempts, key=lambda attempt: attempt[0])
        load_weights(model, weights)
        return edges

    def _start(self, previous: KANClassifier, model: QKAN, data: StageData) -> list[EdgeReport]:
        """Lay the model out as an exact circuit of the teacher's graph, and set its angles."""
        shape, graph = previous.input_shape, Graph.of(previous.float().kan)
        teacher = Teacher(
            previous.kan,
            lambda flat: previous.features(flat.unflatten(1, shape)),
            even_sample(data.training_inputs()).flatten(1),
        )
        model.lay_out(graph, exact=True)  # The start is the same on every backend.
        levels = warm_start(model.network, model.squash, teacher, model.warm_start, model.gates)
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
