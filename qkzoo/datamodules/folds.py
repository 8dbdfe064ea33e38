"""Splits samples into training, validation and test rows, from their own seed alone."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Self

import numpy as np

from qkzoo.datamodules.samples import Array, Samples
from qkzoo.errors import InputError

_MANY_GROUPS = 3000  # scikit-learn takes a second over these


@dataclass(frozen=True, eq=False)
class Split:
    """Sorted rows of a dataset. No row, and no group, is in two parts."""

    train: Array
    val: Array
    test: Array

    @classmethod
    def only(cls, part: str, rows: Array) -> Self:
        return cls(**dict.fromkeys(("train", "val", "test"), rows[:0]) | {part: rows})

    def require(self, *parts: str) -> None:
        for part in parts:
            if not len(getattr(self, part)):
                raise InputError(
                    f"the data's {part} part is empty; it needs more samples or groups"
                )


@dataclass(frozen=True)
class Splitter:
    """Makes stratified splits that keep each group together."""

    samples: Samples
    seed: int
    val_fraction: float
    test_fraction: float
    every_class_in_every_fold: bool = True  # not so in the splits of format 1

    def single(self) -> Split:
        """Use the dataset's own splits, and hold out those that it lacks."""
        if self.test_fraction == 0:
            return self._final()
        own = self.samples.splits
        train, val, test = own.get("train", self._all()), own.get("val"), own.get("test")
        if test is None:
            train, test = self._hold_out(train, self.test_fraction, self.seed)
        train = self._apart(train, test)
        if val is None:
            train, val = self._hold_out(train, self.val_fraction, self.seed)
        val = self._apart(val, test)
        return Split(self._apart(train, val), val, test)

    def fold(self, fold: int, folds: int) -> Split:
        """Rotate validation if the dataset has a test split, and the test part if it has none.

        Fold numbers from ``folds`` on belong to further repeats, each shuffled anew.
        """
        repeat, position = divmod(fold, folds)
        seed = int(np.random.SeedSequence([self.seed, repeat]).generate_state(1)[0])
        test = self.samples.splits.get("test")
        pool = self._all() if test is None else self._apart(np.setdiff1d(self._all(), test), test)
        self._require_enough(pool, folds)
        labels, groups = self.samples.labels[pool], self.samples.groups
        units = _packed(pool if groups is None else groups[pool])
        dealt = _deal(_packed(labels), units, folds, seed, self.every_class_in_every_fold)
        inside = dealt == position
        rest, part = pool[~inside], pool[inside]
        if test is None:
            train, val = self._hold_out(self._apart(rest, part), self.val_fraction, seed)
            return Split(self._apart(train, val), val, part)
        return Split(self._apart(rest, part), part, test)

    def _final(self) -> Split:
        """Train on all samples but a validation part, even on the dataset's own test split."""
        rows, val = self._all(), self.samples.splits.get("val")
        if val is None and len(rows) * self.val_fraction >= len(self.samples.class_names):
            val = self._hold_out(rows, self.val_fraction, self.seed)[1]
        elif val is None or self.val_fraction == 0:  # Too few samples could not choose an epoch.
            val = rows[:0]
        return Split(self._apart(np.setdiff1d(rows, val), val), val, rows[:0])

    def _all(self) -> Array:
        return np.arange(len(self.samples.labels))

    def _apart(self, rows: Array, others: Array) -> Array:
        """Drop the rows that share a group with one of the others, or are a copy of one."""
        for numbers in (self.samples.groups, self.samples.copies):
            if numbers is not None:
                rows = rows[~np.isin(numbers[rows], numbers[others])]
        return rows

    def _hold_out(self, rows: Array, fraction: float, seed: int) -> tuple[Array, Array]:
        """Hold out about that share of each class, and leave every class something to train on."""
        labels, groups = self.samples.labels[rows], self.samples.groups
        # RandomState's stream is frozen, so the splits outlive numpy upgrades.
        random = np.random.RandomState(seed)
        units, strata = _stratify(labels, rows if groups is None else groups[rows])
        sizes = np.bincount(units)
        held = np.zeros(len(strata), dtype=bool)
        for label in np.unique(strata):
            members = random.permutation(np.flatnonzero(strata == label))
            totals = sizes[members].cumsum()
            count = np.abs(totals - fraction * totals[-1]).argmin() + 1
            held[members[: min(count, len(members) - 1)]] = True
        return rows[~held[units]], rows[held[units]]

    def _require_enough(self, pool: Array, folds: int) -> None:
        labels, groups = self.samples.labels[pool], self.samples.groups
        if groups is not None:
            classes = len(self.samples.class_names)
            labels = np.unique(groups[pool] * classes + labels) % classes
        present, counts = np.unique(labels, return_counts=True)
        if (fewest := counts.min()) < folds:
            name = self.samples.class_names[present[counts.argmin()]]
            unit = "samples" if groups is None else "groups"
            remedy = f"use --data.folds {fewest}" if fewest > 1 else "remove the class"
            raise InputError(
                f"{folds} folds need {folds} {unit} of each class, but {name!r} has {fewest}; "
                f"{remedy}, or add data"
            )


@lru_cache(16)
def _deal(labels: bytes, groups: bytes, folds: int, seed: int, every_class: bool) -> Array:
    """Return each sample's fold. It may take a second, so all fits share it."""
    from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold

    classes = np.frombuffer(labels, np.int64)
    units, strata = _stratify(classes, np.frombuffer(groups, np.int64))
    dealt = np.empty(len(units), int)
    if len(strata) == len(units):
        pairs = StratifiedKFold(folds, shuffle=True, random_state=seed).split(classes, classes)
    elif len(strata) < _MANY_GROUPS:
        # Before scikit-learn 1.8, the splitter's own shuffle undoes its stratification.
        shuffled = np.argsort(np.random.RandomState(seed).permutation(len(strata)))[units]
        pairs = StratifiedGroupKFold(folds).split(units, classes, shuffled)
    else:
        return np.asarray(_largest_first(np.bincount(units), strata, folds, seed)[units])
    for fold, (_, part) in enumerate(pairs):
        dealt[part] = fold
    # With groups of very different sizes, scikit-learn may leave a fold without a rare class.
    if every_class and len(np.unique(classes * folds + dealt)) < len(np.unique(classes)) * folds:
        return np.asarray(_largest_first(np.bincount(units), strata, folds, seed)[units])
    return dealt


def _largest_first(sizes: Array, strata: Array, folds: int, seed: int) -> Array:
    """Give each group to the fold that has the fewest samples of its stratum so far."""
    shuffled = np.random.RandomState(seed).permutation(len(sizes))
    loads, dealt = np.zeros((strata.max() + 1, folds), int), np.empty(len(sizes), int)
    for group in shuffled[np.argsort(-sizes[shuffled], kind="stable")]:
        load = loads[strata[group]]
        dealt[group] = fold = load.argmin()
        load[fold] += sizes[group]
    return dealt


def _stratify(labels: Array, groups: Array) -> tuple[Array, Array]:
    """Number the samples' groups from 0, and give each group its rarest class."""
    units = np.unique(groups, return_inverse=True)[1]
    rarest_first = np.argsort(np.bincount(labels)[labels], kind="stable")
    return units, labels[rarest_first][np.unique(units[rarest_first], return_index=True)[1]]


def _packed(numbers: Array) -> bytes:
    return numbers.astype(np.int64).tobytes()
