"""Reads numbers as people write them, and tells a column of numbers from one of categories.

A decimal mark is never guessed. 1.5 proves the point and 1,5 the comma, but 1.200 proves neither:
such a cell follows the rest of its column, or else the rest of its table.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from qkzoo.datamodules.readers.cells import GAPS, Arrow, Mask, TextColumn, matching

_OTHER_MARK = {".": ",", ",": "."}
_SPACES = " '\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}"  # between thousands
_MINUS = "\N{MINUS SIGN}"
_WIDE = "\uff0b-\uff19"  # the full-width digits, signs and marks of East Asian keyboards
_SIGN = f"[-+{_MINUS}]?"
_NUMBER = {  # by its decimal mark
    mark: rf"{_SIGN}(?:(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{other}{_SPACES}][0-9]{{3}})+)"
    rf"(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:[eE][-+]?[0-9]+)?"
    for mark, other in _OTHER_MARK.items()
}
_IS_NUMBER = {mark: re.compile(pattern).fullmatch for mark, pattern in _NUMBER.items()}
_GAPS_AMONG_NUMBERS = (*GAPS, ".", "None", "none", "na")
# Such as $5, <0.1, (7), 12- or 3.5 mg. A code such as P01 begins with a letter, and is none.
_QUANTITY = (
    r"[-+\x{2212}(<>=~≤≥\p{Sc} ]*"
    r"\pN+([.,]\d{3})*([.,]\pN+)?\s?[\pL\p{Sc}%°/²³)-]{0,8}"
)
_UNIT = r"(?P<before>\p{Sc}?) ?[^\pL\p{Sc}]*\d\s?(?P<after>[\pL\p{Sc}%°][\pL/²³]*|)"
_FEW_VALUES = 10  # Up to so many quantities, such as doses, may well be categories.
_MANY_WORDINGS = 20


class UnclearCell(Exception):
    """A cell that cannot be read as a number with certainty."""

    def __init__(self, row: int, cell: str, cause: str, remedy: str) -> None:
        super().__init__(f"holds {cell[:40]!r}, {cause}; {remedy}")
        self.row = row

    @classmethod
    def not_a_number(cls, row: int, cell: str) -> Self:
        remedy = "correct it, or empty the cell if its value is unknown"
        return cls(row, cell, "which is not a finite number", remedy)


@lru_cache(2**12)
def is_number(cell: str) -> bool:
    return any(matches(cell) for matches in _IS_NUMBER.values())


def proven_marks(cells: Iterable[str]) -> set[str]:
    """Return the decimal marks without which some of a few cells would be no number."""
    readings = ([mark for mark, matches in _IS_NUMBER.items() if matches(c)] for c in set(cells))
    return {marks[0] for marks in readings if len(marks) == 1}


@dataclass(frozen=True, eq=False)
class Numerals:
    """A column of text, seen as numbers. Every mask is of the column's distinct values."""

    text: TextColumn

    @cached_property
    def marks(self) -> set[str]:
        """The decimal marks that its cells prove."""
        return {mark for mark in _OTHER_MARK if self._proving(mark).any()}

    @cached_property
    def typed_marks(self) -> set[str]:
        """Those proven by cells with a comma, which cannot be a workbook's own numbers."""
        return {mark for mark in self.marks if (self._proving(mark) & self._with[","]).any()}

    @cached_property
    def is_numeric(self) -> bool:
        """Whether it is meant as numbers, even if a few of its cells are words."""
        if not pc.any(pc.match_substring_regex(self.text.values, f"[0-9{_WIDE}]")).as_py():
            return self._truth is not None
        words, counts = self._written & ~self._numbers, self.text.counts
        if not (words.any() or any(self._unit)):
            return True
        quantities = (words | any(self._unit)) & matching(self.text.values, _QUANTITY)
        measured = quantities & matching(self.text.values, r".*\d[.,]\d.*")
        are_amounts = measured.any() or (quantities | self._numbers).sum() > _FEW_VALUES
        if not words.any():
            return bool(are_amounts)
        numbers = self._numbers | (quantities & are_amounts)
        others = words & ~numbers
        if counts[numbers].sum() < counts[others].sum():  # unless it is mostly "not detected"
            return bool(numbers.sum() > max(_FEW_VALUES, others.sum()))
        # Codes, such as those of tickets, are digits with many different letters around them.
        wordings = pc.replace_substring_regex(self.text.values.filter(others), r"[\d.,]+", "")
        are_many = counts[others].sum() > 0.1 * counts.sum()
        return not (are_many and len(wordings.unique()) > _MANY_WORDINGS)

    def parse(self, table_marks: set[str], delimiter: str | None) -> NDArray[np.float64]:
        """Return each row's number, or NaN for a gap.

        Args:
            table_marks: The decimal marks that the whole table proves.
            delimiter: That of the file, if it is text.
        """
        if self._truth is not None:
            return self._truth[self.text.codes]
        if (words := self._written & ~self._numbers).any():
            row, cell = self.text.first(words)
            if matching(pa.array([cell]), _QUANTITY)[0]:
                cause = "which is a number with a unit or a sign that other rows lack"
                raise UnclearCell(row, cell, cause, "write a plain number, such as -1.5")
            raise UnclearCell.not_a_number(row, cell)
        mark = self._decimal_mark(table_marks, delimiter)
        cells = pc.if_else(self._written, self._cells, None)
        if not matching(self._cells, f"[-+0-9eE{mark}]*")[self._written].all():
            cells = pc.replace_substring_regex(cells, f"[{_OTHER_MARK[mark]}{_SPACES}]", "")
            cells = pc.replace_substring(cells, _MINUS, "-")
        values = _as_floats(pc.replace_substring(cells, mark, "."))
        return (values / 100 if self._unit[1] == "%" else values)[self.text.codes]

    def _decimal_mark(self, table_marks: set[str], delimiter: str | None) -> str:
        plainly = "save the numbers with decimal points and no thousands separators"
        if len(self.marks) > 1:
            rarer = min(sorted(self.marks), key=lambda m: self.text.counts[self._proving(m)].sum())
            cause = "but other rows have another decimal mark"
            raise UnclearCell(*self.text.first(self._proving(rarer)), cause, plainly)
        doubtful = self._fits["."] & self._fits[","] & (self._with["."] | self._with[","])
        if not doubtful.any():
            return min(self.marks, default=".")
        if len(marks := self.marks or table_marks) == 1:
            (mark,) = marks
            # A workbook's own numbers have points, whatever is typed into its other columns.
            if (self.marks or delimiter or mark == ".") and self._agrees_with(mark):
                return mark
            doubtful &= self._with[_OTHER_MARK[mark]]
        elif not marks:
            # Semicolons are how a table is saved where the comma is the decimal mark.
            mark = "," if delimiter == ";" else "."
            # What writes 950 without decimals would not write 1.2 as 1.200.
            padded = (doubtful & matching(self._cells, ".*0")).any()
            is_odd = delimiter != "," and padded and (self._numbers & ~doubtful).any()
            if not (is_odd or (doubtful & self._with[_OTHER_MARK[mark]]).any()):
                return mark
        cause = "which may have decimals or a thousands separator"
        remedy = plainly + ", and with commas between the cells" * (delimiter not in (",", None))
        raise UnclearCell(*self.text.first(doubtful), cause, remedy)

    def _agrees_with(self, mark: str) -> bool:
        """Whether the other mark, if it occurs, can only be setting off thousands."""
        if not (grouped := self._with[_OTHER_MARK[mark]]).any():
            return True
        if matching(self._cells, rf"{_SIGN}[0-9]{{4}}.*").any():  # thousands without it
            return False
        # Among 1.5 and 2.25, a 1,030 may as well be a slip of the finger.
        return bool((grouped & self._proving(mark)).any() or not self._with[mark].any())

    def _proving(self, mark: str) -> Mask:
        return self._fits[mark] & ~self._fits[_OTHER_MARK[mark]]

    @cached_property
    def _fits(self) -> dict[str, Mask]:
        return {mark: matching(self._cells, pattern) for mark, pattern in _NUMBER.items()}

    @cached_property
    def _with(self) -> dict[str, Mask]:
        """The numbers that hold a point, and those that hold a comma."""
        holding = {mark: np.asarray(pc.match_substring(self._cells, mark)) for mark in _OTHER_MARK}
        return {mark: holds & self._numbers for mark, holds in holding.items()}

    @cached_property
    def _unit(self) -> tuple[str, str]:
        """What stands before and after the number in every cell alike, as in $5 or 5 mg."""
        written = self.text.values.filter(self._written)
        for cells in (written[:1], written):  # The first rules out most columns.
            found = pc.extract_regex(cells, f"^{_UNIT}$")
            units = [part.unique().to_pylist() for part in found.flatten()]
            if found.null_count or list(map(len, units)) != [1, 1] or units == [[""], [""]]:
                return "", ""
        return units[0][0], units[1][0]

    @cached_property
    def _cells(self) -> Arrow:
        """The values in ordinary digits, and without their unit."""
        cells = self.text.values
        if (is_wide := matching(cells, f"[{_WIDE}]+")).any():
            cells = pc.if_else(is_wide, pc.utf8_normalize(cells, "NFKC"), cells)
        return pc.utf8_trim(cells, "".join(self._unit) + " ") if any(self._unit) else cells

    @cached_property
    def _numbers(self) -> Mask:
        return self._fits["."] | self._fits[","]

    @cached_property
    def _written(self) -> Mask:
        return ~self.text.among(_GAPS_AMONG_NUMBERS)

    @cached_property
    def _truth(self) -> NDArray[np.float64] | None:
        """Each value as 1 or 0, if they are all true or false."""
        lower = pc.utf8_lower(self.text.values)
        truth = _as_floats(pc.index_in(lower, pa.array(["false", "true"], lower.type)))
        return None if np.isnan(truth[self._written]).any() else truth


def _as_floats(values: Arrow) -> NDArray[np.float64]:
    return np.asarray(values.cast(pa.float64()))
