"""Finds samples that are copies of one another, which must not part between splits."""

import hashlib

import numpy as np

from qkzoo.datamodules.samples import Array

_TINY = 64  # values, up to which an image may be as plain as a row of categories
_CHANCE = 0.01  # the most that a sample is expected to recur by chance, for its double to be a copy


def find_copies(inputs: Array) -> Array | None:
    """Return a number for each sample, which only its copies share; or None if none has any."""
    is_picture = inputs.ndim == 4 and inputs[0].size > _TINY
    # One line of pixels tells most pictures apart, and spares reading a large file whole.
    glimpse = inputs[:, 0, inputs.shape[2] // 2] if is_picture else inputs
    glimpse = np.ascontiguousarray(glimpse).reshape(len(inputs), -1)
    recurs = _counts(glimpse.view(f"V{glimpse[0].nbytes}").ravel()) > 1
    if recurs.any() and not is_picture:
        # A common mix of categories recurs in new data too, so knowing it from training is no leak.
        shares = (np.log(_counts(column) / len(column)) for column in glimpse.T)
        recurs &= sum(shares) < np.log(_CHANCE / len(inputs))
    originals, first = np.arange(len(inputs)), dict[bytes, int]()
    for row in np.flatnonzero(recurs).tolist():
        originals[row] = first.setdefault(hashlib.sha256(inputs[row].tobytes()).digest(), row)
    return originals if len(first) < recurs.sum() else None


def _counts(values: Array) -> Array:
    """Return how often each value occurs."""
    _, positions, counts = np.unique(values, return_inverse=True, return_counts=True)
    return counts[positions]
