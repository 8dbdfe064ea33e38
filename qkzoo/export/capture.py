"""Captures a model as a graph, in which all that depends on the weights alone is computed."""

import json
import re
from collections.abc import Callable
from copy import deepcopy
from itertools import chain
from types import ModuleType
from typing import Any

import torch
from torch import Tensor, nn
from torch.export import Dim, ExportedProgram
from torch.fx.node import map_aggregate
from torch.overrides import TorchFunctionMode

from qkzoo import kan, quantum
from qkzoo._native.torch_internals import is_fake, without_dispatch_modes, without_torch_function
from qkzoo.datamodules.batches import as_float
from qkzoo.layers import readout
from qkzoo.layers.preprocessing import components
from qkzoo.layers.qkan import circuits
from qkzoo.quantum import QuantumLayer
from qkzoo.zoo import Classifier


def _any_class_of(*owners: ModuleType | type) -> str:
    """Return a pattern for some classes, and all in some modules, as a graph's nodes name them."""
    paths = (
        f"{owner.__module__}.{owner.__name__}" if isinstance(owner, type) else f"{owner.__name__}."
        for owner in owners
    )
    return f"({'|'.join(map(re.escape, paths))})"


# Patterns of the modules that an operation can lie within. In int8, the first still compute in
# float; of those, the second have matrices that are worth storing in int8.
COMPUTED_IN_FLOAT = _any_class_of(kan, quantum, components, readout, circuits)
STORED_IN_INT8 = _any_class_of(kan.KANLayer, components.PCA)
NOTHING_TO_QUANTISE = "--int8 finds no convolution, linear layer, KAN or PCA here; leave it out"


def exact(model: Classifier) -> Classifier:
    """Return a copy for inference on the CPU, whose circuits give exact expectation values."""
    model = deepcopy(model).cpu().eval().requires_grad_(False)
    model.encodes = True
    for layer in model.modules():
        if isinstance(layer, QuantumLayer):
            layer.shots, layer.backend = None, "auto"
    return model


def as_input(model: Classifier, stored: Tensor) -> Tensor:
    """Return raw inputs as a model takes them. A table's keep their digits for its encoder."""
    return as_float(stored, model.dtype) if model.table_encoder is None else stored


def metadata(model: Classifier) -> dict[str, str]:
    """Return what a file says of itself, each value as JSON."""
    facts: dict[str, Any] = {
        "class_names": model.class_names,
        "feature_names": model.provenance.feature_names,
        "pixel_ranges": model.provenance.pixel_ranges,
    }
    if (encoder := model.table_encoder) is not None:
        pairs = zip(encoder.column_names, encoder.categories, strict=True)
        facts["categories"] = categories = {name: each for name, each in pairs if each is not None}
        facts["feature_names"] = encoder.column_names if categories else encoder.columns
    if model.decision.threshold is not None:
        facts["operating_point"] = model.decision.entry(model.class_names)
    return {name: json.dumps(value) for name, value in facts.items() if value}


class Probabilities(nn.Module):
    """A float32 model and its softmax, to be captured. At an operating point, its class too."""

    def __init__(self, model: Classifier) -> None:
        super().__init__()
        self.model = model if model.dtype == torch.float32 else deepcopy(model).float()
        self.input_shape, encoder = model.provenance.raw_shape, model.table_encoder
        self.input_type = torch.float64 if encoder and encoder.needs_float64 else torch.float32
        self.decision = model.decision
        self._values = tuple(self._tensors())
        self.eval()
        self.model(self.example(2))  # A circuit is compiled by its first call.

    def example(self, batch: int) -> Tensor:
        return torch.full((batch, *self.input_shape), 0.5, dtype=self.input_type)

    def forward(self, inputs: Tensor) -> Tensor | tuple[Tensor, Tensor]:
        # By now torch has put placeholders where the weights were.
        with _Folding(dict(zip(map(id, self._tensors()), self._values, strict=True))):
            logits: Tensor = self.model(inputs)
        positive, threshold = self.decision.positive, self.decision.threshold
        if positive is None or threshold is None:
            return logits.softmax(1)
        return logits.softmax(1), _predicted(logits, positive, threshold)

    def capture(self) -> ExportedProgram:
        """Return the graph for any batch size."""
        return torch.export.export(self, (self.example(2),), dynamic_shapes=({0: Dim.DYNAMIC},))

    def _tensors(self) -> list[Tensor]:
        return list(chain(self.parameters(), self.buffers()))


def _predicted(logits: Tensor, positive: int, threshold: float) -> Tensor:
    """``Decision.predict``, in operations that every format has."""
    others = torch.cat([logits[:, :positive], logits[:, positive + 1 :]], 1)
    is_positive = logits[:, positive] - others.logsumexp(1) >= threshold
    runner_up = others.argmax(1)
    return torch.where(is_positive, positive, runner_up + (runner_up >= positive).long())


class _Folding(TorchFunctionMode):
    """Computes an operation at once, out of the tracer's sight, unless the input reaches it.

    Most of a circuit's operations only turn its weights into matrices. Tracing those would take
    minutes, and a file would keep whichever are too large for the converter to fold.
    """

    def __init__(self, values: dict[int, Tensor]) -> None:
        super().__init__()
        self.values = values  # by the id of their placeholders

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs, unknown = kwargs or {}, []
        if func is Tensor.to and len(args) == 2 and isinstance(args[1], Tensor):
            args = args[0], args[1].dtype

        def resolve(argument: Any) -> Any:
            value = self.values.get(id(argument), argument)
            if isinstance(value, torch.SymInt | torch.SymFloat) or is_fake(value):
                unknown.append(value)
            return value

        known_args, known_kwargs = map_aggregate((args, kwargs), resolve)
        if unknown:
            return func(*args, **kwargs)
        with without_dispatch_modes(), without_torch_function():
            return func(*known_args, **known_kwargs)
