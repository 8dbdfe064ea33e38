"""Explains any model, by walking its modules and drawing those of a kind that is known."""

import re
from collections.abc import Iterator, Sequence
from copy import copy, deepcopy
from dataclasses import dataclass, replace

import matplotlib
import numpy as np
import torch
from torch import Tensor, nn

from qkzoo.analysis.explain.circuits import circuit_drawing, gradient_plot
from qkzoo.analysis.explain.errors import error_gallery, worst_errors
from qkzoo.analysis.explain.exhibit import Exhibit
from qkzoo.analysis.explain.features import explained_variance, quantum_channels, rings
from qkzoo.analysis.explain.noise import noise_study
from qkzoo.analysis.explain.splines import across_grid, node_splines
from qkzoo.analysis.kan_plots import plot_edges, plot_network
from qkzoo.analysis.metrics import compute_metrics
from qkzoo.analysis.scores import Scores
from qkzoo.datamodules import Jets, KFoldDataModule
from qkzoo.datamodules.batches import as_float
from qkzoo.datamodules.samples import Array
from qkzoo.kan import KAN, KANLayer
from qkzoo.layers.preprocessing.components import PCA
from qkzoo.layers.probing import recording
from qkzoo.quantum import QuantumLayer, Quanvolution
from qkzoo.zoo import Classifier

Named = Iterator[tuple[str, Exhibit]]

_PROBED_NUMBERS = 2**21  # of the inputs that show a part what it usually gets
_QUICK_SAMPLES = 256
_STUDIED_SAMPLES = 1024
_ERRORS = 8


@matplotlib.rc_context({"axes.titley": 1.0})  # or each drawing searches for every title's place
def explain(
    model: Classifier,
    data: KFoldDataModule | None = None,
    *,
    quick: bool = False,
    scores: Scores | None = None,
) -> dict[str, Exhibit]:
    """Return the exhibits that apply to a model, by names that are safe for files.

    It works on a copy, on the CPU and on qkzoo's simulator, and leaves torch's seed as it was.

    Args:
        model: A trained model.
        data: Its data, of which only the validation part is read. Without it there is no gallery
            and no noise study, and splines are drawn across their grids.
        quick: Draw fewer splines, look for errors in fewer samples, and skip the noise study.
        scores: The model's scores on the validation part, if they are at hand.
    """
    with torch.inference_mode(False), torch.enable_grad(), torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        model = deepcopy(model).cpu().eval()
        model = model.double() if model.dtype == torch.float64 else model.float()
        for module in model.modules():
            if isinstance(module, QuantumLayer):
                module.backend = "auto"
        model.encodes = False
        if data is not None:
            (data := copy(data)).use_encoder(model.provenance)
        validation = _Validation(model, data) if data and len(data.split.val) else None
        probe = _Probe.run(model, validation)
        exhibits = list(_parts(probe, quick))
        if validation is not None:
            exhibits.append(("errors", _gallery(validation, probe, quick, scores)))
            if isinstance(data, Jets):
                shapes = data.plot(data.split.val)
                exhibits.append(("jets", Exhibit("The validation jets, by class", shapes)))
            if not quick and (circuits := probe.circuits()):
                exhibits.append(("noise", _study(validation, circuits)))
    named: dict[str, Exhibit] = {}
    for name, exhibit in exhibits:
        key = re.sub(r"[^a-z0-9_]+", "-", name.lower())
        named[f"{key}-{len(named)}" if key in named else key] = exhibit
    return named


@dataclass(frozen=True)
class _Validation:
    model: Classifier
    data: KFoldDataModule

    def rows(self, limit: int | None = None) -> Array:
        """Return the validation rows, or a fixed random choice of them."""
        rows = self.data.split.val
        return np.sort(np.random.default_rng(0).permutation(rows)[:limit])

    def inputs(self, rows: Array) -> Tensor:
        stored = torch.from_numpy(np.ascontiguousarray(self.data.model_inputs[rows]))
        return as_float(stored, self.model.dtype)

    @torch.no_grad()
    def scores(self, rows: Array) -> Scores:
        parts = np.array_split(rows, -(-len(rows) // max(self.data.batch_size, 64)))
        logits = torch.cat([self.model(self.inputs(part)) for part in parts])
        labels = torch.from_numpy(self.data.samples.labels[rows]).long()
        return Scores(logits, labels, torch.from_numpy(rows))

    def describe(self, count: int) -> str:
        total = len(self.data.split.val)
        return f"{f'{count:,} of ' if count < total else ''}the {total:,} validation samples"


@dataclass(frozen=True)
class _Probe:
    """One batch through the model, and what each part of a known kind received."""

    model: Classifier
    inputs: Tensor
    received: dict[nn.Module, Tensor]
    real: bool  # whether the batch is data, or only has its shape

    @classmethod
    @torch.no_grad()
    def run(cls, model: Classifier, validation: _Validation | None) -> "_Probe":
        count = int(np.clip(_PROBED_NUMBERS // np.prod(model.input_shape), 16, _QUICK_SAMPLES))
        if validation is None or len(validation.rows()) < 2:
            inputs, real = torch.rand(16, *model.input_shape).to(model.dtype), False
        else:
            inputs, real = validation.inputs(validation.rows(count)), True
        known = (PCA, KAN, KANLayer, QuantumLayer, Quanvolution)
        parts: list[nn.Module] = [part for part in model.modules() if isinstance(part, known)]
        with recording(parts) as received:
            if parts:
                model(inputs.clone())
        return cls(model, inputs, {part: calls[0] for part, calls in received.items()}, real)

    def circuits(self) -> list[QuantumLayer]:
        layers = (m.layer if isinstance(m, Quanvolution) else m for m in self.received)
        return [layer for layer in dict.fromkeys(layers) if isinstance(layer, QuantumLayer)]

    @property
    def feature_names(self) -> list[str] | None:
        encoder = self.model.table_encoder
        return self.model.provenance.feature_names if encoder is None else encoder.names

    def names(self, columns: Tensor) -> Sequence[str] | None:
        """Name columns that rise with the data's features, or with their principal components."""
        sources = [(self.inputs, self.feature_names)]
        for module, inputs in self.received.items():
            if isinstance(module, PCA):
                sources.append((module(inputs), [f"PC {i + 1}" for i in range(len(module.axes))]))
        for source, names in sources:
            if names and source.shape == columns.shape:
                steps = columns.gather(0, source.argsort(0)).diff(dim=0)
                if (steps >= -1e-6).all() and steps.any():
                    return names
        return None

    def in_units(self) -> Tensor:
        """Return the batch's features in the data's own units."""
        encoder = self.model.table_encoder
        return self.inputs if encoder is None else encoder.in_units(self.inputs)


def _parts(probe: _Probe, quick: bool) -> Named:
    covered: set[nn.Module] = set()
    for name, module in probe.model.named_modules():
        if module in covered or (inputs := probe.received.get(module)) is None:
            continue
        covered.update(module.modules())
        rows = inputs.reshape(-1, inputs.shape[-1])[:4096]
        if isinstance(module, PCA):
            yield f"pca-{name}", explained_variance(name, module.explained)
        elif isinstance(module, Quanvolution):
            image = inputs[0] if probe.real else rings(inputs.shape[1:]).to(inputs)
            yield f"channels-{name}", quantum_channels(name, module, image)
        elif isinstance(module, QuantumLayer):
            yield f"circuit-{name}", circuit_drawing(name, module, rows)
            if module.qnode_weights:
                yield f"gradients-{name}", gradient_plot(name, module, rows)
        elif isinstance(module, KAN | KANLayer):
            for key, exhibit in _kan(name, module, rows, probe, quick):
                note = (
                    ""
                    if probe.real
                    else " (standardised inputs drawn across the grid, not from data)"
                )
                yield key, replace(exhibit, title=exhibit.title + note)


def _kan(name: str, kan: KAN | KANLayer, rows: Tensor, probe: _Probe, quick: bool) -> Named:
    names, limit = probe.names(rows), 4 if quick else 36
    are_features = probe.real and names is not None and names is probe.feature_names
    values = probe.in_units() if are_features else None
    if isinstance(kan, KANLayer):
        rows = rows if probe.real else across_grid(kan, _QUICK_SAMPLES)
        yield f"splines-{name}", node_splines(name, kan, rows, names, limit, values)
        return
    if not probe.real:
        rows = rows.new_zeros(_QUICK_SAMPLES, rows.shape[1])
        rows[:, kan.columns] = across_grid(kan.layers[0], _QUICK_SAMPLES)
    network = plot_network(kan, rows, names, limit=12 if quick else 32)
    yield f"network-{name}", Exhibit(f"KAN {name}: its edges, weighted by attribution", network)
    labels = names and [names[column] for column in kan.columns.tolist()]
    own = None if values is None else values[:, kan.columns]
    for index, (layer, inputs) in enumerate(zip(kan.layers, kan.layer_inputs(rows), strict=True)):
        if index == 0 or not quick:
            where = f"{name}, layer {index + 1}"
            splines = node_splines(where, layer, inputs, labels, limit, own)
            yield f"splines-{name}-{index + 1}", splines
        labels = own = None
    if not quick:
        edges = plot_edges(kan, rows, names, limit=16, values=values)
        yield f"edges-{name}", Exhibit(f"KAN {name}: its most important edges", edges)


def _gallery(validation: _Validation, probe: _Probe, quick: bool, scores: Scores | None) -> Exhibit:
    model = validation.model
    scores = scores or validation.scores(validation.rows(_QUICK_SAMPLES if quick else None))
    errors = worst_errors(scores, _ERRORS)
    return error_gallery(
        model,
        errors,
        validation.inputs(errors.index.numpy()),
        probe.inputs.mean(0),
        model.class_names,
        model.provenance.feature_names,
        validation.describe(len(scores.labels)),
    )


def _study(validation: _Validation, circuits: Sequence[QuantumLayer]) -> Exhibit:
    model = validation.model
    per_pixel = any(isinstance(module, Quanvolution) for module in model.modules())
    rows = validation.rows(_QUICK_SAMPLES if per_pixel else _STUDIED_SAMPLES)
    return noise_study(
        circuits,
        lambda: compute_metrics(validation.scores(rows), model.class_names),
        validation.describe(len(rows)),
    )
