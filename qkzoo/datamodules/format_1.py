"""Finds again the split that a checkpoint of format 1 was trained on.

Such a checkpoint holds no digests, only a fingerprint of its split, and that split kept fewer
copies together than today's.
"""

from dataclasses import replace

import numpy as np

from qkzoo.checkpoint import Provenance
from qkzoo.datamodules.base import KFoldDataModule
from qkzoo.datamodules.copies import RARE, expected_repeats, is_picture, numbered_copies
from qkzoo.datamodules.folds import Splitter
from qkzoo.datamodules.samples import Array, Samples


def restore_split(data: KFoldDataModule, model: Provenance) -> bool:
    """Give ``data`` the model's split, and return True, if it is the data that the model knows."""
    if data.fingerprint() == model.data_fingerprint:
        return True
    samples, split = data.samples, data.split
    groups = samples.groups
    if groups is samples.copies:  # No groups were named.
        groups = _copies(samples) if data.group_copies and "test" not in samples.splits else None
    as_then = samples.with_same_inputs(groups=groups, copies=None)
    splitter = Splitter(as_then, data.split_seed, data.val_fraction, data.test_fraction, False)
    data.split = splitter.single() if data.fold is None else splitter.fold(data.fold, data.folds)
    if data.fingerprint() == model.data_fingerprint:
        return True
    data.split = split
    return False


def _copies(samples: Samples) -> Array | None:
    if samples.categories is not None:  # A table was read in float32.
        samples = replace(samples, inputs=samples.inputs.astype(np.float32), categories=None)
    _, first, kinds, counts = np.unique(samples.digests, True, True, True)
    is_copy = counts[kinds] > 1
    if not is_picture(samples.inputs):
        is_copy &= expected_repeats(samples.inputs.reshape(len(kinds), -1)) < RARE
    return numbered_copies(is_copy, first[kinds])
