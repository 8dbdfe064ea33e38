"""Tells copies of a sample, which must not part between splits, from rows that recur by nature.

A common mix of categories recurs in new data too, so knowing it from training is no leak. Identical
rows are copies only where there are clearly more of them than the table's own values explain.
"""

import numpy as np

from qkzoo.datamodules.samples import Array, Samples

_TINY = 64  # values, up to which an image may be as plain as a row of categories
RARE = 0.01  # A row is rare if the frequencies of its values would make it recur less often.
_FEW_KINDS, _FEW_MEASURED = 32, 12  # distinct rows; as groups, they would be too few to split
_LARGE_SHARE = 0.05  # of a table, above which a row of categories is simply a common one
_EXCESS = 1.3  # times the identical pairs that chance explains
_MOST_CUTS = 16


def find_copies(samples: Samples) -> Array | None:
    """Return a number for each sample, which only its copies share; or None if none has any."""
    _, first, kinds, counts = np.unique(samples.digests, True, True, True)
    is_copy = counts[kinds] > 1
    if is_copy.any() and not is_picture(samples.inputs):
        table = samples.inputs.reshape(len(kinds), -1)
        suspects = _unexplained(table, samples.labels, counts[kinds], len(counts))
        is_copy &= np.isin(kinds, kinds[suspects & is_copy])
    return numbered_copies(is_copy, first[kinds])


def numbered_copies(is_copy: Array, originals: Array) -> Array | None:
    """Number the samples from 0, giving each copy the number of its original's row."""
    rows = np.where(is_copy, originals, np.arange(len(is_copy)))
    return np.unique(rows, return_inverse=True)[1] if is_copy.any() else None


def distinctive(samples: Samples) -> Array:
    """Mark the samples that new data is unlikely to hold by chance."""
    recurs = frequencies(samples.digests) > 1
    if samples.copies is not None:
        recurs &= frequencies(samples.copies) == 1
    if recurs.mean() < 0.1 or is_picture(samples.inputs):
        return np.asarray(~recurs | is_picture(samples.inputs))
    rare = expected_repeats(samples.inputs.reshape(len(recurs), -1)) < RARE
    return np.asarray(rare & ~recurs & (recurs[rare].sum() < 0.1 * rare.sum()))


def is_picture(inputs: Array) -> bool:
    return inputs.ndim == 4 and inputs[0].size > _TINY


def expected_repeats(table: Array) -> Array:
    """Return how often each row would occur if the columns were independent, or less than RARE."""
    expected = np.full(len(table), float(len(table)))
    for column in table.T:
        expected *= frequencies(column) / len(table)
        if expected.max() < RARE:
            break
    return expected


def frequencies(values: Array) -> Array:
    """Return how often each value occurs."""
    _, positions, counts = np.unique(values, return_inverse=True, return_counts=True)
    return counts[positions]


def _unexplained(table: Array, labels: Array, times: Array, kinds: int) -> Array:
    """Mark the rows of a kind that recurs beyond chance.

    Args:
        times: How often each row occurs.
        kinds: The number of distinct rows.
    """
    rare, recurs = expected_repeats(table) < RARE, times > 1
    if rare[recurs].all() and recurs.mean() < 0.1:  # Nothing is lost if these few are no copies.
        return rare
    # To more digits than a code would have. A gap is no measurement.
    measured = (np.abs(table - np.round(table, 2)) > 0).any(1)
    others = np.where(
        measured, kinds > _FEW_MEASURED, (kinds > _FEW_KINDS) & (times < _LARGE_SHARE * len(table))
    )
    agreements, marked = _partial_agreements(table, times), np.zeros(len(table), bool)
    # Oversampling copies one class only, which could be lost among the other classes' rows.
    for members in (True, *(labels == label for label in np.unique(labels[recurs]))):
        for rows in (members & rare, members & (rare | others)):
            identical = (times[rows] - 1).sum()
            chance = _identical_by_chance(agreements[:, :, rows].sum(2, dtype=float))
            if chance is None:  # Only one column varies.
                marked |= rows & measured
            elif identical > _EXCESS * chance + 4 * chance**0.5:
                marked |= rows
    return marked


def _partial_agreements(table: Array, times: Array) -> Array:
    """Cut the columns in two, in several places, and compare each row with all others.

    Returns:
        (cuts, 3, rows) counts of the rows that agree only on the left, only on the right, and in
        neither half.
    """
    bits: Array = table.astype(np.float64).view(np.uint64)
    bits ^= bits >> np.uint64(32)  # A product keeps little of a number whose low bits are all 0.
    factors = np.random.RandomState(0).randint(2**63, size=table.shape[1:], dtype=np.uint64)
    blocks = np.array_split(np.arange(table.shape[1]), min(table.shape[1], _MOST_CUTS + 1))
    *lefts, whole = np.cumsum([bits[:, block] @ factors[block] for block in blocks], 0)  # hashes
    counts = np.empty((len(lefts), 3, len(table)), np.int32)
    for cut, left in zip(counts, lefts, strict=True):
        cut[0], cut[1] = frequencies(left) - times, frequencies(whole - left) - times
        cut[2] = len(table) - times - cut[0] - cut[1]
    return counts


def _identical_by_chance(agreements: Array) -> float | None:
    """Estimate the identical pairs from (cuts, 3) pairs that agree in part, or None if none tell.

    With independent halves they number (left only) x (right only) / (neither), which copies hardly
    affect. The cut that explains most counts, so that related columns, such as one-hot ones, can
    stay together.
    """
    telling = agreements[:, 2] > 0.05 * agreements.sum(1)  # Else one half hardly varies.
    left, right, neither = agreements[telling].T
    return float((left * right / neither).max()) if telling.any() else None
