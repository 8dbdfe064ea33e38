"""Turns a DataFrame into samples, and a table's samples into what a model takes."""

from typing import Any

import numpy as np

from qkzoo.checkpoint import Provenance
from qkzoo.datamodules.samples import Array, Samples
from qkzoo.errors import InputError
from qkzoo.layers.preprocessing.frames import Categories, frame_rows
from qkzoo.layers.preprocessing.table import TableEncoder
from qkzoo.layers.preprocessing.table_fit import cross_fitted_rates, fit_encoder

_NAMED = 4  # columns of one kind, in a summary


def table_samples(
    frame: Any, labels: Array, class_names: list[str], groups: Array | None = None
) -> Samples:
    """Return the samples of a DataFrame of features, which may hold text, categories and gaps."""
    if not frame.shape[1]:
        raise InputError("the data has no columns")
    raw, categories = frame_rows(frame := frame.rename(columns=str))
    names = list(frame.columns)
    return Samples(
        raw, labels, class_names, groups=groups, feature_names=names, categories=categories
    )


def numeric_columns(inputs: Array) -> Categories | None:
    """Return the ``Samples.categories`` of a user's array: vectors are a table of numbers."""
    return [None] * inputs.shape[1] if inputs.ndim == 2 else None


def fitted_encoder(samples: Samples, rows: Array) -> TableEncoder | None:
    """Fit an encoder on some rows, if the samples are a table's."""
    if samples.categories is None:
        return None
    raw, labels = samples.inputs[rows], samples.labels[rows]
    return fit_encoder(raw, samples.categories, samples.feature_names, labels, samples.class_names)


def encoded_inputs(samples: Samples, encoder: TableEncoder | None, train: Array) -> Array:
    """Return all samples as a model takes them. No row of ``train`` shows its own label."""
    if encoder is None:
        if any(each is not None for each in samples.categories or ()):
            raise InputError("the model was trained on numbers only, and the data has categories")
        return samples.inputs if samples.categories is None else _gapless(samples.inputs)
    raw = raw_rows(samples, encoder)
    encoded = encoder.transform(raw)
    groups = None if samples.groups is None else samples.groups[train]
    if (rates := encoder.positions("rate")) and len(set(train if groups is None else groups)) > 1:
        crossed = cross_fitted_rates(encoder, raw[train], samples.labels[train], groups)
        encoded[train[:, None], rates] = crossed
    return encoded


def raw_rows(samples: Samples, encoder: TableEncoder | None) -> Array:
    """Return the inputs with the columns in an encoder's order, and its numbers for categories."""
    if encoder is None:
        return samples.inputs
    raw, names = samples.inputs, samples.feature_names
    if raw.ndim != 2:
        raise InputError(f"the model takes rows of a table, not samples of shape {raw.shape[1:]}")
    categories = samples.categories or [None] * raw.shape[1]
    if names and encoder.columns and names != encoder.columns and {*encoder.columns} <= {*names}:
        order = [names.index(name) for name in encoder.columns]
        raw, categories = raw[:, order], [categories[k] for k in order]
    return encoder.recoded(raw, categories)


def for_model(inputs: Array, model: Provenance) -> Array:
    """Return new inputs, as ``read_inputs`` gives them, in the form that batches hold."""
    if (encoder := TableEncoder.of(model.encoder)) is not None:
        return encoder.transform(inputs)
    return _gapless(inputs) if inputs.ndim == 2 else inputs


def encoding_summary(samples: Samples) -> str:
    """Say what the encoder will do to a table, as clauses that each start with a semicolon."""
    if samples.categories is None:
        return ""
    raw = samples.inputs
    names = samples.feature_names or [f"x_{k + 1}" for k in range(raw.shape[1])]
    is_text, gaps = np.array([each is not None for each in samples.categories]), np.isnan(raw)
    varies, has_gaps = np.fmin.reduce(raw) < np.fmax.reduce(raw), gaps.any(0) & ~gaps.all(0)
    never_repeats = np.array([len(each or ()) == len(raw) for each in samples.categories])
    clauses = {
        "categories encoded in": is_text & varies & ~never_repeats,
        "gaps filled and marked in": has_gaps,
        "left out as constant:": ~varies & ~has_gaps,
        "left out as text that never repeats:": never_repeats & varies,
    }
    text = ""
    for clause, chosen in clauses.items():
        if found := [names[k] for k in np.flatnonzero(chosen)]:
            more = f" and {len(found) - _NAMED:,} more" if len(found) > _NAMED else ""
            text += f"; {clause} {', '.join(map(repr, found[:_NAMED]))}{more}"
    return text


def _gapless(vectors: Array) -> Array:
    if (has_gap := np.isnan(vectors).any(1)).any():
        raise InputError(
            f"sample {has_gap.argmax()} has a gap, and this model has no encoder to fill it; "
            "fill it, drop it, or train the model again"
        )
    return vectors
