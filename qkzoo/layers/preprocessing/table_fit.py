"""Fits a ``TableEncoder`` on training rows, with scikit-learn's encoders for the categories."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from qkzoo.errors import InputError
from qkzoo.layers.preprocessing.frames import Categories, renumbered
from qkzoo.layers.preprocessing.table import Kind, Scale, TableEncoder

Array = NDArray[Any]

MOST_CATEGORIES = 32  # that get a feature each; a column of more gets the classes' rates
_FEWEST_ROWS = 2  # of a category that is told from the others
_SMOOTHING = 5.0  # rows of the overall rate, that are added to each category's own
_INNER_FOLDS = 5
_WILD = 12  # typical deviations beyond a quartile; about 9 sigma from a normal column's mean
_ROOM = 1 / 8  # of the usual range
_LARGEST_OFFSET = 2**12  # usual ranges; float32 still tells 2**12 steps apart within that
_PLAIN_SIZES = 1e-12, 1e12  # of a range whose variance float32 holds with ease
_GAP, _UNKNOWN = 0, 1  # the first two entries of a lookup


class _Feature(NamedTuple):
    name: str
    kind: Kind
    values: Any = None  # a number's scale, or a category's or a rate's lookup


def fit_encoder(
    raw: Array,
    categories: Categories,
    columns: list[str] | None,
    labels: Array,
    class_names: Sequence[str],
) -> TableEncoder:
    """Fit an encoder. It keeps nothing of ``categories`` but what these rows show repeatedly."""
    kept: Categories = []
    features: list[_Feature] = []
    sources: list[int] = []
    for k, listed in enumerate(categories):
        name, values = columns[k] if columns else f"x_{k + 1}", raw[:, k].astype(np.float64)
        if listed is None:
            known, made = None, list(_of_numbers(name, values))
        else:
            counts = np.bincount(values[~np.isnan(values)].astype(int))
            known = [listed[code] for code in np.flatnonzero(counts >= _FEWEST_ROWS)]
            entries = _entries(renumbered(values, listed, known, name))
            if len(known) > MOST_CATEGORIES >= len(class_names):
                made = list(_class_rates(name, entries, len(known), labels, class_names))
            else:
                made = list(_one_hot(name, entries, known))
        kept.append(known)
        features += made
        sources += [k] * len(made)
    if not features:
        raise InputError(
            f"no column tells the {len(raw)} sample(s) of the training part apart: each is "
            "constant, or text that never repeats; give columns that vary"
        )
    scales = [each.values for each in features if each.kind == "number"]
    return TableEncoder(
        columns,
        kept,
        _distinct(features, columns or []),
        [each.kind for each in features],
        sources,
        torch.tensor(scales, dtype=torch.float64).reshape(-1, len(Scale._fields)),
        [torch.tensor(each.values) for each in features if each.kind in ("category", "rate")],
    )


def cross_fitted_rates(
    encoder: TableEncoder, raw: Array, labels: Array, groups: Array | None
) -> Array:
    """Return the (rows, rates) features of the training rows, each from other rows' labels only.

    The stored rates hold a training row's own label, which a model would learn to read back. Rates
    that an earlier model brings along from other data hold none, and stay.
    """
    from sklearn.model_selection import GroupKFold

    groups = np.arange(len(raw)) if groups is None else groups
    count = min(_INNER_FOLDS, len(np.unique(groups)))
    folds = list(GroupKFold(count, shuffle=True, random_state=0).split(raw, groups=groups))
    sources = [encoder.sources[k] for k in encoder.positions("rate")]
    stored = dict(zip(encoder.positions("category", "rate"), encoder.lookups, strict=True))
    parts = []
    for column in dict.fromkeys(sources):
        entries, size = _entries(raw[:, column]), len(encoder.categories[column] or ())
        targets = _targets(labels, max(sources.count(column), 2))
        own = np.stack([each for k, each in stored.items() if encoder.sources[k] == column], 1)
        parts.append(own[entries])
        if not np.allclose(own, _rates(entries, size, targets)):
            continue
        for others, rows in folds:
            rates = _rates(entries[others], size, targets[others])
            # A fold's overall rate is lower for each member of the class that it leaves out.
            parts[-1][rows] = rates[entries[rows]] - targets[others].mean(0) + targets.mean(0)
    return np.hstack(parts)


def _of_numbers(name: str, values: Array) -> Iterator[_Feature]:
    present = np.sort(values[~np.isnan(values)])
    if len(present) and present[0] < present[-1]:
        yield _Feature(name, "number", _scale(present))
    if 0 < len(present) < len(values):
        yield _Feature(f"{name} missing", "gap")


def _scale(ordered: Array) -> Scale:
    """Find the usual range of sorted values, some of which differ."""
    last = len(ordered) - 1
    first_quartile, median, third_quartile = ordered[[last // 4, last // 2, last - last // 4]]
    # Without the median's own rows, a column that is mostly 0 has a deviation too.
    deviations = np.sort(np.abs(ordered[ordered != median] - median))
    typical = max(deviations[len(deviations) // 4], (third_quartile - first_quartile) / 2)
    low = ordered[ordered.searchsorted(first_quartile - _WILD * typical)]
    high = ordered[ordered.searchsorted(third_quartile + _WILD * typical, "right") - 1]
    size = high - low
    offset = median if abs(median) > _LARGEST_OFFSET * size else 0.0
    is_plain = _PLAIN_SIZES[0] < size < _PLAIN_SIZES[1]
    unit = 1.0 if is_plain else 10.0 ** round(math.log10(size))
    return Scale(median, ordered[0], low, high, ordered[-1], _ROOM * size, offset, unit)


def _entries(codes: Array) -> Array:
    """Return each row's position in a lookup."""
    return np.asarray(np.nan_to_num(codes + 2, nan=_GAP), int)


def _one_hot(name: str, entries: Array, known: list[str]) -> Iterator[_Feature]:
    """Give each category a feature, and one to all rare ones together. Of two, one is enough."""
    from sklearn.preprocessing import OneHotEncoder

    encoder = OneHotEncoder(
        max_categories=MOST_CATEGORIES + 2, handle_unknown="ignore", sparse_output=False
    ).fit(entries[:, None])
    lookups = encoder.transform(np.arange(len(known) + 2)[:, None]).T
    if len(lookups) <= 2:  # What training never showed then counts as the commoner one.
        rarer = np.argsort(-(lookups @ np.bincount(entries, minlength=len(known) + 2)), stable=True)
        lookups = lookups[rarer[1:]]
    names = [f"{name} missing", f"{name} other", *(f"{name}={each}" for each in known)]
    for lookup in lookups:
        label = names[lookup.argmax() if lookup.sum() == 1 else _UNKNOWN]
        yield _Feature(label, "category", lookup)


def _class_rates(
    name: str, entries: Array, size: int, labels: Array, class_names: Sequence[str]
) -> Iterator[_Feature]:
    lookups = _rates(entries, size, _targets(labels, len(class_names))).T
    for class_name, lookup in zip(class_names[-len(lookups) :], lookups, strict=True):
        yield _Feature(f"{name}: rate of {class_name}", "rate", lookup)


def _targets(labels: Array, classes: int) -> Array:
    """Mark each row's class. Of two classes, the second is enough."""
    return np.asarray(labels[:, None] == np.arange(1 if classes == 2 else 0, classes), float)


def _rates(entries: Array, size: int, targets: Array) -> Array:
    """Return the (size + 2, targets) smoothed mean of each target, for each entry of a lookup."""
    from sklearn.preprocessing import TargetEncoder

    encoder = TargetEncoder(target_type="continuous", smooth=_SMOOTHING)
    every = np.arange(size + 2)[:, None]
    return np.hstack([encoder.fit(entries[:, None], each).transform(every) for each in targets.T])


def _distinct(features: list[_Feature], columns: list[str]) -> list[str]:
    """Name the features. A made-up name gives way to a column that bears it already."""
    taken, names = set(columns), []
    for name, kind, _ in features:
        while kind != "number" and name in taken:
            name += "'"
        taken.add(name)
        names.append(name)
    return names
