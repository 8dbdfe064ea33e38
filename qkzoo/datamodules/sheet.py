"""A table's columns, as text or as numbers. What is unclear is refused, by its line and column."""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

Column = Any  # an Arrow array of trimmed text, or of a file's own numbers; an empty cell is null
_TRUTH = ["false", "true"]


@dataclass(frozen=True, eq=False)
class Sheet:
    """A table's rows below its header. Columns are named in any letter case."""

    path: Path
    header: list[str]
    columns: Sequence[Column]
    lines: NDArray[np.intp]  # each row's number in the file
    delimiter: str | None = None  # of a text file

    def __len__(self) -> int:
        return len(self.lines)

    def find(self, name: str) -> str | None:
        """Return the header that is ``name``, or else is so in another letter case."""
        return name if name in self._counts else self._spellings.get(name_key(name))

    def require(self, name: str) -> str:
        if (header := self.find(name)) is None:
            shown = ", ".join(map(repr, self.header[:30])) + ", ..." * (len(self.header) > 30)
            raise ValueError(f"{self.path} has no column {name!r}; its columns are {shown}")
        return header

    def text(self, name: str) -> NDArray[np.str_]:
        """Return a column's cells, none of which may be empty."""
        cells = self._filled(name).dictionary_encode()
        values = [unicodedata.normalize("NFC", str(each)) for each in cells.dictionary.to_pylist()]
        return np.array(values, str)[np.asarray(cells.indices)]

    def numbers(self, names: Sequence[str], remedy: str = "") -> NDArray[np.float64]:
        """Return (rows, names) finite numbers. ``remedy`` is offered for a column of text."""
        columns = [self._filled(name) for name in names]
        mark = self._decimal_mark([column for column in columns if _is_text(column)])
        values = np.empty((len(names), len(self)))
        for name, column, parsed in zip(names, columns, values, strict=True):
            parsed[:] = _parse(column, mark) if _is_text(column) else np.asarray(column)
            if (bad := ~(np.abs(parsed) <= np.finfo(np.float32).max)).any():
                cell = str(column[bad.argmax()])
                if "," in cell and any(map(str.isdigit, cell)):
                    remedy = "save numbers with decimal points and no thousands separators"
                elif not (bad.all() and remedy):
                    remedy = "correct it or delete the row"
                raise ValueError(
                    f"{self.place(bad.argmax())}: {self.require(name)!r} holds {cell[:40]!r}, "
                    f"which is not a finite number; {remedy}"
                )
        return values.T

    def place(self, row: int | np.integer[Any]) -> str:
        return f"{self.path}, {'line' if self.delimiter else 'row'} {self.lines[row]}"

    @cached_property
    def _counts(self) -> Counter[str]:
        return Counter(self.header)

    @cached_property
    def _spellings(self) -> dict[str, str]:
        return {name_key(name): name for name in reversed(self.header)}

    @cached_property
    def _named(self) -> dict[str, Column]:
        return dict(zip(self.header, self.columns, strict=True))

    def _filled(self, name: str) -> Column:
        header = self.require(name)
        if self._counts[header] > 1:
            raise ValueError(f"{self.path} has several columns called {header!r}; rename them")
        if (column := self._named[header]).null_count:
            place = self.place(np.argmax(column.is_null()))
            raise ValueError(f"{place}: {header!r} is empty; fill it in or delete the row")
        return column

    def _decimal_mark(self, columns: list[Column]) -> str:
        """A comma only if no number has a point, and the commas cannot all mark thousands."""
        cells = pa.chunked_array(columns, pa.large_string())
        if any(pc.any(pc.match_substring_regex(each, r"\.\d")).as_py() for each in columns):
            return "."
        commas = cells.filter(pc.match_substring(cells, ","))
        grouped = pc.match_substring_regex(commas, r"^\D?[1-9]\d{0,2}(,\d{3})+$")
        # Semicolons are how a table is saved where the comma is the decimal mark.
        return "." if pc.all(grouped, min_count=0).as_py() and self.delimiter != ";" else ","


def tidy_name(name: object) -> str:
    return " ".join(unicodedata.normalize("NFC", str(name)).split())


def name_key(name: str) -> str:
    """Return what all spellings of a column's name share."""
    return unicodedata.normalize("NFKC", tidy_name(name)).casefold()


def _is_text(column: Column) -> bool:
    return bool(pa.types.is_large_string(column.type))


def _parse(column: Column, mark: str) -> NDArray[Any]:
    """Return a column of text as numbers, with NaN for each cell that is none."""
    if column[0].as_py().lower() in _TRUTH:
        return np.asarray(pc.index_in(pc.utf8_lower(column), pa.array(_TRUTH)))
    if mark != ".":
        column = pc.replace_substring(column, mark, ".")
    try:
        return np.asarray(column.cast(pa.float64()))
    except pa.ArrowInvalid:  # It names no cell.
        import pandas as pd

        cells = pc.replace_substring(column, "\N{MINUS SIGN}", "-").to_pandas()
        return np.asarray(pd.to_numeric(cells, errors="coerce"), float)
