"""Finds what may make a table's scores too good, and what only its owner can judge.

Each sign compares neighbours: rows that are next to each other in a column's order, or in the
file. Two rows of one group are never compared, since no split parts them.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from qkzoo.datamodules.readers.clocks import is_time_name, runs_one_way
from qkzoo.datamodules.readers.columns import is_id_name
from qkzoo.datamodules.samples import Array, Samples

_MOST_ROWS = 10_000  # A larger table is judged by a sample of this size.
_MANY_VALUES = 20  # from which a column may be an identifier or a measurement
# Changes of class between neighbours, as a share of those that chance would give. A column that
# is wrong in one row of a hundred has 0.04.
_GIVES_AWAY = 0.04
_ENOUGH_CHANGES = 14  # by chance; with fewer, one column of thousands may have none by luck
_FEWEST_IN_SERIES, _ROWS_OF_SERIES = 120, 2000  # the rows that are needed, and looked at
_SMOOTH = 0.6  # the step to the next row, as a share of the step to a row further on


@dataclass(frozen=True)
class Leaks:
    """
    Attributes:
        giveaways: The columns that each give the label alone.
        identifiers: Those that may name a subject with several rows, the likeliest first.
        time_order: What shows that the rows are in time order, if anything does.
    """

    giveaways: list[str]
    identifiers: list[str]
    time_order: str | None


@dataclass(frozen=True)
class Neighbours:
    """How often the class changes from row to row, with the rows sorted by one column.

    Attributes:
        values: The number of distinct ones.
        chance: The share of pairs whose classes would differ in a random order.
        tied: For each pair with the same value, whether its classes differ.
        apart: The same, for each pair with two values.
        alone: The number of rows whose value no other row has.
        commonest: The share of the rows that have the commonest value.
    """

    values: int
    chance: float
    tied: Array
    apart: Array
    alone: int
    commonest: float

    @classmethod
    def of(cls, column: Array, labels: Array, groups: Array) -> Self:
        """The rows must come in a random order, which breaks the ties."""
        order = np.argsort(column := np.nan_to_num(column, nan=np.inf), kind="stable")
        column, labels, groups = column[order], labels[order], groups[order]
        tied, changes = column[1:] == column[:-1], labels[1:] != labels[:-1]
        compared = groups[1:] != groups[:-1]
        counts = np.diff(np.flatnonzero(np.r_[True, ~tied, True]))
        return cls(
            values=len(counts),
            chance=1 - float(((np.bincount(labels) / len(labels)) ** 2).sum()),
            tied=changes[compared & tied],
            apart=changes[compared & ~tied],
            alone=int((counts == 1).sum()),
            commonest=counts.max() / len(column),
        )

    def give_the_label(self, classes: int) -> bool:
        """Whether each class has a range of values, or some of a few values, to itself."""
        expected = self.chance * (len(self.tied) + len(self.apart))
        between_values = max(self.apart.sum() - (classes - 1), 0)
        if self.values < _MANY_VALUES:
            between_values = min(between_values, self.alone)
        errors = self.tied.sum() + between_values
        return bool(expected >= _ENOUGH_CHANGES and errors <= _GIVES_AWAY * expected)

    def repeat(self) -> bool:
        """Whether many values recur across groups, and none of them is a default such as 0."""
        pairs = len(self.tied) + len(self.apart)
        return self.values >= 5 and self.commonest < 0.25 and len(self.tied) > 0.1 * pairs

    def mark_subjects(self, is_category: bool) -> bool:
        """Whether equal values share their class, though merely close ones do not."""
        if self.values < _MANY_VALUES or not self.repeat():
            return False
        close = self.chance
        if not is_category and len(self.apart):
            close = min(self.apart.mean(), self.chance)
        if close < self.chance / 4:  # Its order tells the class, as a measurement's does.
            return False
        expected = self.chance * len(self.tied)
        beyond_luck = expected - self.tied.sum() > 5 * (expected * (1 - self.chance)) ** 0.5
        return bool(beyond_luck and self.tied.mean() < close / 2)


def find_leaks(samples: Samples) -> Leaks:
    """Examine samples that are the rows of a table."""
    table, labels = samples.inputs, samples.labels
    names = samples.feature_names or [f"x_{k + 1}" for k in range(table.shape[1])]
    categories = samples.categories or [None] * table.shape[1]
    groups = np.arange(len(labels)) if samples.groups is None else samples.groups
    random = np.random.RandomState(0)
    rows = _sample_of_each_class(labels, random)
    sampled = table[rows].T, labels[rows], groups[rows]
    clocks = (n for k, n in enumerate(names) if is_time_name(n) and runs_one_way(table[:, k]))
    clock = next(clocks, samples.sorted_by)
    giveaways, identifiers = [], []
    for k, (name, column) in enumerate(zip(names, sampled[0], strict=True)):
        near = Neighbours.of(column, *sampled[1:])
        gives_away = near.give_the_label(len(samples.class_names))
        is_whole = not (column % 1 > 0).any()
        if is_whole and len(rows) < len(labels) and near.values > len(rows) / 2:
            # A sample seldom holds two rows of one subject, so fetch all rows of some values.
            found = pd.Series(table[:, k]).isin(column[:2000]).to_numpy()
            some = random.permutation(np.flatnonzero(found))
            near = Neighbours.of(table[some, k], labels[some], groups[some])
        is_named = is_whole and is_id_name(name) and near.repeat()
        if name == clock:  # It gives the label if classes come in runs, but the order is the leak.
            continue
        if is_named or near.mark_subjects(is_category=bool(categories[k])):
            identifiers.append((not is_named, not is_whole, -near.values, name))
        elif gives_away:
            giveaways.append(name)
    # The data's own test split, or groups, may keep neighbours together.
    is_shuffled = "test" not in samples.splits and (groups[1:] != groups[:-1]).mean() > 0.5
    time_order = None
    if is_shuffled and clock is not None:
        time_order = f"they are sorted by {clock!r}"
    elif is_shuffled and _is_smooth(table):
        time_order = "the measurements change little from one row to the next"
    return Leaks(giveaways, [each[-1] for each in sorted(identifiers)], time_order)


def _sample_of_each_class(labels: Array, random: np.random.RandomState) -> Array:
    """Return rows in a random order: all of a small table, and of a large one its rare classes."""
    rows = random.permutation(len(labels))
    if len(rows) <= _MOST_ROWS:
        return rows
    counts = np.bincount(labels)
    shares = np.maximum(_MOST_ROWS / len(rows), _MOST_ROWS / 10 / len(counts) / counts.clip(1))
    return np.asarray(rows[random.random_sample(len(rows)) < shares[labels[rows]]])


def _is_smooth(table: Array) -> bool:
    """Whether at least half of the measurements move in small steps from row to row.

    Sorting by class or by a feature also makes neighbours alike, but hardly more so than rows that
    are a few lines apart.
    """
    if len(start := np.asarray(table[:_ROWS_OF_SERIES], float)) < _FEWEST_IN_SERIES:
        return False
    steps = np.diff(start, axis=0)
    values = 1 + (np.diff(np.sort(start, axis=0), axis=0) > 0).sum(0)
    measured = start[:, (steps < 0).any(0) & (steps > 0).any(0) & (values >= _MANY_VALUES)]
    near, far = (_usual_step(measured, lag) for lag in (1, min(len(start) // 20, 16)))
    return bool((near < _SMOOTH * far).sum() >= max(measured.shape[1] / 2, 1))


def _usual_step(table: Array, lag: int) -> Array:
    """Return each column's median distance between rows that are ``lag`` apart."""
    return np.asarray(pd.DataFrame(np.abs(table[lag:] - table[:-lag])).median())
