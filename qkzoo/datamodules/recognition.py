"""Lets a checkpoint recognise the samples that it has met, so that no score includes them.

It keeps a digest of each training and validation sample. A distinctive sample is known by its
inputs alone, wherever it turns up. A row that recurs by nature proves nothing alone, so it is known
by its inputs and its class, and only in data that holds every sample which the model has met.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from qkzoo.datamodules.batches import as_float
from qkzoo.datamodules.copies import distinctive
from qkzoo.datamodules.digests import table_digests, text_digests
from qkzoo.datamodules.folds import Split
from qkzoo.datamodules.samples import Array, Samples

Seen = Mapping[str, Tensor]  # the digests of the "train" and the "val" part


@dataclass(frozen=True, eq=False)
class Recognised:
    """Masks over some data's samples."""

    trained_on: Array
    validated_on: Array
    complete: bool  # whether the data holds every sample that the model has met

    def unusable_for(self, part: str) -> Array:
        """Validation chose the best epoch, so its samples are no test either."""
        return self.trained_on if part == "val" else self.trained_on | self.validated_on


def remember(samples: Samples, split: Split) -> dict[str, Tensor]:
    keys = np.where(distinctive(samples), samples.digests, _with_classes(samples, samples.digests))
    return {
        part: torch.from_numpy(np.sort(keys[getattr(split, part)])) for part in ("train", "val")
    }


def recognise(seen: Seen, samples: Samples, distinctive_only: bool = False) -> Recognised:
    """Find a model's samples in some data, and with them the other samples of their groups."""
    digests = _comparable_digests(seen, samples)
    with_classes = _with_classes(samples, digests)
    # Of several equal rows, the first ones stand for those that the model met.
    order = np.argsort(with_classes, kind="stable")
    rank = np.empty(len(order), int)
    rank[order] = np.arange(len(order)) - np.searchsorted(with_classes[order], with_classes[order])
    by_inputs, by_count, complete = [], [], True
    for keys in (seen["train"].numpy(), seen["val"].numpy()):
        times = keys.searchsorted(with_classes, "right") - keys.searchsorted(with_classes)
        by_inputs.append(np.isin(digests, keys))
        by_count.append((rank >= 0) & (rank < times))
        complete &= np.isin(keys, digests).sum() + by_count[-1].sum() == len(keys)
        rank -= times
    counts = complete and not distinctive_only
    masks = [one | (other & counts) for one, other in zip(by_inputs, by_count, strict=True)]
    if (groups := samples.groups) is not None:
        masks = [np.isin(groups, groups[mask]) for mask in masks]
    return Recognised(masks[0], masks[1] & ~masks[0], bool(complete))


def _comparable_digests(seen: Seen, samples: Samples) -> Array:
    """Digest a table as the model's was: exactly or in float32, which depended on its rows."""
    if samples.categories is None:
        return samples.digests
    keys = torch.cat([seen["train"], seen["val"]]).numpy()
    both = (table_digests(samples.inputs, samples.categories, exact) for exact in (False, True))
    return max(
        both, key=lambda d: (np.isin(d, keys) | np.isin(_with_classes(samples, d), keys)).sum()
    )


def _with_classes(samples: Samples, digests: Array) -> Array:
    return digests ^ text_digests(samples.class_names)[samples.labels]


def sample_means(samples: Samples) -> Array:
    """Return the mean value of each of up to 200 evenly spaced samples."""
    some = np.array(samples.inputs[:: len(samples.inputs) // 200 + 1])
    means = as_float(torch.from_numpy(some), torch.float64).flatten(1).nanmean(1)
    return np.asarray(means.nan_to_num().numpy())


def in_same_order(means: Sequence[float], samples: Samples) -> bool:
    """Whether data holds the samples that had these means, in their order, though rounded anew."""
    if len(now := sample_means(samples)) != len(means):
        return False
    changes = now - means
    usual_change = np.median(np.abs(changes - np.median(changes)))
    return bool(usual_change <= 0.1 * np.median(np.abs(np.diff(means))))
