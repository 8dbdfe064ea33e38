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

from qkzoo.errors import InputError

Column = Any  # an Arrow array of trimmed text, or of a file's own numbers; an empty cell is null
TEXT = "text"
_TRUTH = ["false", "true"]


@dataclass(frozen=True)
class Fault:
    """Why a column cannot be used: in a word or two, and in full with the way out."""

    column: str
    kind: str
    message: str


def refuse(faults: Sequence[Fault | None]) -> None:
    """Raise the first fault, and list the others, so that they can all be mended at once."""
    if found := [fault for fault in faults if fault]:
        first, *others = found
        listed = ", ".join(f"{each.column!r} ({each.kind})" for each in others[:20])
        more = f". Mend these columns too: {listed}{', ...' * (len(others) > 20)}"
        raise InputError(first.message + more * bool(others))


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
        if name in self._counts:
            return name
        spellings = self._spellings.get(name_key(name), [])
        if len(spellings) > 1:
            raise InputError(f"{name!r} could be any of {spellings} in {self.path}; spell it so")
        return spellings[0] if spellings else None

    def require_apart(self, names: Sequence[str], others: Sequence[str] = ()) -> None:
        """Refuse to read a missing column, such as T, from another one that is known, such as t."""
        known = {*names, *others}
        readers: dict[str, str] = {}
        for name in names:
            header = self.require(name)
            if (header != name and header in known) or readers.setdefault(header, name) != name:
                raise InputError(
                    f"{self.path} has no column {name!r}, and its {header!r} stands for another; "
                    "add the column"
                )

    def require(self, name: str) -> str:
        if (header := self.find(name)) is None:
            shown = ", ".join(map(repr, self.header[:30])) + ", ..." * (len(self.header) > 30)
            raise InputError(f"{self.path} has no column {name!r}; its columns are {shown}")
        return header

    def text(self, name: str) -> NDArray[np.str_]:
        """Return a column's cells, none of which may be empty."""
        if (column := self._column(name)).null_count:
            place = self.place(np.argmax(column.is_null()))
            raise InputError(
                f"{place}: {self.require(name)!r} is empty; fill it in or delete the row"
            )
        cells = column.dictionary_encode()
        values = [unicodedata.normalize("NFC", str(each)) for each in np.asarray(cells.dictionary)]
        return np.array(values, str).take(np.asarray(cells.indices, int))

    def numbers(self, names: Sequence[str]) -> NDArray[np.float32]:
        """Return (rows, names) finite numbers."""
        values = self.parse(names)
        refuse([self.fault(name, column) for name, column in zip(names, values, strict=True)])
        return values.T.astype(np.float32, "C")

    def parse(self, names: Sequence[str]) -> NDArray[np.float64]:
        """Return (names, rows) numbers, with NaN for each cell that is none."""
        columns = list(map(self._column, names))
        mark = self._decimal_mark(list(filter(_is_text, columns)))
        return np.array([_parse(c, mark) if _is_text(c) else c for c in columns], np.float64)

    def fault(self, name: str, parsed: NDArray[np.float64], way_out: str = "") -> Fault | None:
        """Say why a column is not all finite numbers. ``way_out`` is offered as another remedy."""
        if not (bad := ~(np.abs(parsed) <= np.finfo(np.float32).max)).any():
            return None
        column, name = self._column(name), self.require(name)
        written = bad & np.asarray(column.is_valid())
        if not written.any():
            kind = f"empty in {bad.sum():,} of {len(bad):,} rows"
            remedy = f"fill it in or delete the row{way_out}"
            return Fault(name, kind, f"{self.place(bad.argmax())}: {name!r} is {kind}; {remedy}")
        cell = str(column[written.argmax()])
        kind, remedy = "not all numbers", "correct it or delete the row"
        if "," in cell and any(map(str.isdigit, cell)):
            remedy = "save numbers with decimal points and no thousands separators"
        elif bad.all():
            kind, remedy = TEXT, f"encode it as numbers{way_out}"
        cause = f"{name!r} holds {cell[:40]!r}, which is not a finite number"
        return Fault(name, kind, f"{self.place(written.argmax())}: {cause}; {remedy}")

    def repeats(self, name: str) -> bool:
        """Whether some rows have the same value in a column."""
        column = self._column(name).drop_null()
        return len(column.unique()) < len(column)

    def place(self, row: int | np.integer[Any]) -> str:
        return f"{self.path}, {'line' if self.delimiter else 'row'} {self.lines[row]}"

    @cached_property
    def _counts(self) -> Counter[str]:
        return Counter(self.header)

    @cached_property
    def _spellings(self) -> dict[str, list[str]]:
        spellings: dict[str, list[str]] = {}
        for name in self._counts:
            spellings.setdefault(name_key(name), []).append(name)
        return spellings

    @cached_property
    def _named(self) -> dict[str, Column]:
        return dict(zip(self.header, self.columns, strict=True))

    def _column(self, name: str) -> Column:
        header = self.require(name)
        if self._counts[header] > 1:
            raise InputError(f"{self.path} has several columns called {header!r}; rename them")
        return self._named[header]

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
    if any(cell.lower() in _TRUTH for cell in column.drop_null()[:1].to_pylist()):
        return np.asarray(pc.index_in(pc.utf8_lower(column), pa.array(_TRUTH)))
    if mark != ".":
        column = pc.replace_substring(column, mark, ".")
    try:
        return np.asarray(column.cast(pa.float64()))
    except pa.ArrowInvalid:  # It names no cell.
        import pandas as pd

        cells = pc.replace_substring(column, "\N{MINUS SIGN}", "-").to_pandas()
        return np.asarray(pd.to_numeric(cells, errors="coerce"), float)
