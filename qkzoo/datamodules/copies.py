"""Finds samples that are copies of one another, which must not part between splits."""

import hashlib

import numpy as np

from qkzoo.datamodules.samples import Array

# With fewer distinct samples than this share, the inputs are a few categories. Those recur in new
# data too, so knowing them from training is no leak.
_LEAST_DISTINCT = 0.1


def find_copies(inputs: Array) -> Array | None:
    """Return a number for each sample, which only identical ones share; or None without copies."""
    # One line of pixels tells most images apart, and spares reading a large file whole.
    glimpse = inputs[:, 0, inputs.shape[2] // 2] if inputs.ndim == 4 else inputs
    glimpse = np.ascontiguousarray(glimpse).reshape(len(inputs), -1)
    keys = glimpse.view(f"V{glimpse[0].nbytes}").ravel()
    _, alike, counts = np.unique(keys, return_inverse=True, return_counts=True)
    originals, first = np.arange(len(inputs)), dict[bytes, int]()
    for row in np.flatnonzero(counts[alike] > 1).tolist():
        originals[row] = first.setdefault(hashlib.sha256(inputs[row].tobytes()).digest(), row)
    distinct = np.mean(originals == np.arange(len(inputs)))
    return originals if _LEAST_DISTINCT <= distinct < 1 else None
