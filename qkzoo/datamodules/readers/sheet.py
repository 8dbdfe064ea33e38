"""A table's columns, as text or as numbers. What is unclear is refused, by its line and column."""

import json
import re
import shlex
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from qkzoo.datamodules.readers.cells import (
    GAPS,
    Column,
    Mask,
    TextColumn,
    as_text_column,
    gaps_in,
    name_key,
)
from qkzoo.datamodules.readers.numerals import Numerals, UnclearCell
from qkzoo.errors import InputError

Feature: TypeAlias = NDArray[np.float64] | pd.Categorical  # with NaN for a gap
_MOST = float(np.finfo(np.float32).max)


@dataclass(frozen=True)
class Fault:
    """Why a column cannot be used: in a word or two, and in full with the way out."""

    column: str
    kind: str
    message: str


def listing(option: str, name: str) -> str:
    """Write an option that lists one column, as a shell takes it."""
    return f"--data.{option} {shlex.quote(json.dumps([name], ensure_ascii=False))}"


def as_frame(features: dict[str, Feature | Fault]) -> pd.DataFrame:
    """Join features, or raise the first fault and list the others, to be mended at once."""
    if found := [each for each in features.values() if isinstance(each, Fault)]:
        first, *others = found
        listed = ", ".join(f"{each.column!r} ({each.kind})" for each in others[:20])
        more = f". Mend these columns too: {listed}{', ...' * (len(others) > 20)}"
        raise InputError(first.message + more * bool(others))
    return pd.DataFrame(features, copy=False)


@dataclass(frozen=True, eq=False)
class Sheet:
    """A table's rows below its header. Columns are named in any letter case."""

    path: Path
    header: list[str]
    columns: Sequence[Column]
    lines: NDArray[np.intp]  # each row's number in the file
    delimiter: str | None = None  # of a text file
    encoding: str | None = None  # of a text file
    numbered: bool = False  # whether the file has no header, so that its columns are 1, 2, ...
    decimal_marks: set[str] = field(default_factory=set)  # that its first rows prove
    categorical: Collection[str] = ()  # the columns that the file itself declares to be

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
            if self.numbered:
                shown = f"named 1 to {len(self.header)}, as it has no header"
            elif self.encoding == "cp1252" and not shown.isascii():
                shown += "; if they are garbled, name the file's encoding with --data.encoding"
            raise InputError(f"{self.path} has no column {name!r}; its columns are {shown}")
        return header

    def column(self, name: str) -> Column:
        header = self.require(name)
        if self._counts[header] > 1:
            raise InputError(f"{self.path} has several columns called {header!r}; rename them")
        return self._named[header]

    def text(self, name: str) -> NDArray[np.str_]:
        """Return a column's cells, none of which may be empty."""
        column = self.filled(name)
        return np.array(column.strings(), str)[column.codes]

    def filled(self, name: str) -> TextColumn:
        """Return a column as text, in which no cell may be empty."""
        column = as_text_column(self.column(name))
        if (empty := column.among(("",))).any():
            place = self.place(column.first(empty)[0])
            raise InputError(
                f"{place}: {self.require(name)!r} is empty; fill it in or delete the row"
            )
        return column

    def frame(
        self, names: Sequence[str], categorical: Collection[str] = (), infer: bool = True
    ) -> pd.DataFrame:
        """Return columns under ``names``: float64, or categories of strings, with NaN for a gap.

        Args:
            categorical: Those that are categories whatever they hold.
            infer: Whether other columns of text are categories too. If not they must be numbers,
                as when a trained model takes them.
        """
        return as_frame(self.features(names, categorical, infer))

    def features(
        self, names: Sequence[str], categorical: Collection[str] = (), infer: bool = True
    ) -> dict[str, Feature | Fault]:
        """Return each column of ``frame``, or why it cannot be read."""
        declared = {*map(self.require, categorical), *(self.categorical if infer else ())}
        columns = {name: self.column(name) for name in names}
        numeric = {name for name in names if self.require(name) not in declared}
        texts = {n: Numerals(c) for n in numeric if isinstance(c := columns[n], TextColumn)}
        numeric -= {name for name, text in texts.items() if infer and not text.is_numeric}
        marks = set(self.decimal_marks)
        for name in numeric & texts.keys():
            marks |= texts[name].marks if self.delimiter else texts[name].typed_marks
        features: dict[str, Feature | Fault] = {}
        for name, column in columns.items():
            try:
                if name not in numeric:
                    features[name] = _categories(as_text_column(column))
                elif name in texts:
                    features[name] = _finite(texts[name].parse(marks, self.delimiter))
                else:
                    features[name] = _finite(np.asarray(column, np.float64))
            except UnclearCell as error:
                message = f"{self.place(error.row)}: {name!r} {error}"
                if infer:
                    message += f"; if it is a column of codes, give {listing('categorical', name)}"
                features[name] = Fault(name, "not all numbers", message)
        return features

    def repeats(self, name: str) -> bool:
        """Whether some rows have the same value in a column."""
        column = self.column(name)
        if isinstance(column, TextColumn):
            return bool((column.counts[~column.among(GAPS)] > 1).any())
        return len(column.drop_null().unique()) < len(column) - int(column.null_count)

    def filter(self, kept: Mask) -> Self:
        if kept.all():
            return self
        columns = [column.filter(kept) for column in self.columns]
        return replace(self, columns=columns, lines=self.lines[kept])

    def without_spacers(self) -> Self:
        """Drop the columns that have neither a name nor a value."""
        named = zip(self.header, self.columns, strict=True)
        kept = [(name, column) for name, column in named if name or not gaps_in(column).all()]
        return replace(self, header=[name for name, _ in kept], columns=[c for _, c in kept])

    def without_empty_rows(self) -> Self:
        empty = np.ones(len(self), bool)
        for column in self.columns:
            if empty.any():
                empty &= gaps_in(column, ("",))
        return self.filter(~empty)

    def place(self, row: int | np.integer[Any]) -> str:
        return f"{self.path}, {self.position(row)}"

    def position(self, row: int | np.integer[Any]) -> str:
        return f"{'line' if self.delimiter else 'row'} {self.lines[row]}"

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


def _finite(values: NDArray[np.float64]) -> NDArray[np.float64]:
    if np.fmax.reduce(values, initial=0) > _MOST or np.fmin.reduce(values, initial=0) < -_MOST:
        row = int(np.argmax(np.abs(values) > _MOST))
        raise UnclearCell.not_a_number(row, str(values[row]))
    return values


def _categories(column: TextColumn) -> pd.Categorical:
    """Return sorted categories, in which 7.0 and 7 are the same."""
    names = np.array(
        [re.sub(r"^(-?\d+)[.,]00?$", r"\1", each) for each in column.strings()], object
    )
    names[column.among(GAPS)] = None
    codes, categories = pd.factorize(names, sort=True)
    narrow = codes.astype(np.min_scalar_type(-len(codes) - 1))
    return pd.Categorical.from_codes(narrow[column.codes], list(categories), validate=False)
