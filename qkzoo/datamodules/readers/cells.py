"""The cells of a table's column, and the spellings of a gap and of a name."""

import unicodedata
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

Arrow = Any  # an array of pyarrow's, which ships no types
Mask = NDArray[np.bool_]
# Letter case counts, and "None" is no gap: Na is sodium, and None is often a category.
GAPS = ("", "?", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NAN", "NULL", "null")


@dataclass(frozen=True, eq=False)
class TextColumn:
    """A column of text. Each distinct cell is held, and later examined, only once.

    Args:
        values: The distinct cells, without the spaces around them.
        codes: Each row's position in ``values``.
    """

    values: Arrow
    codes: NDArray[np.int32]

    @classmethod
    def of(cls, cells: Arrow) -> Self:
        """Take Arrow's strings, or its dictionary of strings without nulls."""
        if not pa.types.is_dictionary(cells.type):
            cells = cells.fill_null("").dictionary_encode()
        if isinstance(cells, pa.ChunkedArray):
            cells = cells.combine_chunks()
        trimmed, codes = pc.utf8_trim_whitespace(cells.dictionary), np.asarray(cells.indices)
        if trimmed.equals(cells.dictionary):
            return cls(trimmed, codes)
        merged = trimmed.dictionary_encode()
        return cls(merged.dictionary, np.asarray(merged.indices)[codes])

    @cached_property
    def counts(self) -> NDArray[np.intp]:
        return np.bincount(self.codes, minlength=len(self.values))

    def among(self, spellings: tuple[str, ...]) -> Mask:
        """Mark the values that are one of these."""
        return np.asarray(pc.is_in(self.values, pa.array(spellings, self.values.type)))

    def strings(self) -> list[str]:
        """Return the values, with accents composed in one way."""
        return [unicodedata.normalize("NFC", value) for value in self.values.to_pylist()]

    def first(self, marked: Mask) -> tuple[int, str]:
        """Return the first row that holds a marked value, and its cell."""
        row = int(marked[self.codes].argmax())
        return row, str(self.values[self.codes[row]])

    def filter(self, kept: Mask) -> Self:
        """Keep some rows, and only the values that they hold."""
        codes = self.codes[kept]
        used = np.bincount(codes, minlength=len(self.values)) > 0
        return type(self)(self.values.filter(used), (used.cumsum(dtype=np.int32) - 1)[codes])


Column = TextColumn | Arrow  # or numbers that a library has parsed, with null for a gap


def as_text_column(column: Column) -> TextColumn:
    if isinstance(column, TextColumn):
        return column
    distinct = column.unique()
    values = ["" if value is None else str(value) for value in distinct.to_pylist()]
    return TextColumn(pa.array(values, pa.string()), np.asarray(pc.index_in(column, distinct)))


def gaps_in(column: Column, spellings: tuple[str, ...] = GAPS) -> Mask:
    """Mark the rows that have no value."""
    if isinstance(column, TextColumn):
        return column.among(spellings)[column.codes]
    return np.asarray(column.is_null(nan_is_null=True))


def matching(cells: Arrow, pattern: str) -> Mask:
    """Mark the strings that match a regular expression as a whole."""
    return np.asarray(pc.match_substring_regex(cells, f"^(?:{pattern})$"))


def tidy_name(name: object) -> str:
    return " ".join(unicodedata.normalize("NFC", str(name)).split())


@lru_cache(2**12)
def name_key(name: str) -> str:
    """Return what all spellings of a column's name share."""
    return unicodedata.normalize("NFKC", tidy_name(name)).casefold()
