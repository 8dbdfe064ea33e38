"""Reads tables as people save them. What is unclear is refused, by its line and column."""

import io
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

PARQUET, WORKBOOKS = (".parquet", ".pq"), (".xlsx", ".xlsm", ".xls", ".ods")
SUFFIXES = (".csv", ".tsv", ".txt", *PARQUET, *WORKBOOKS)
_SNIFFED_LINES = 50
_TRUTH = {"true": "1", "false": "0"}


@dataclass(frozen=True, eq=False)
class Sheet:
    """A table's rows below its header. Columns are named in any letter case."""

    path: Path
    header: list[str]
    cells: Any  # a DataFrame, indexed by line; text, unless the file stores a column as numbers
    semicolons: bool = False  # as saved where the comma is the decimal mark

    def __len__(self) -> int:
        return len(self.cells)

    def find(self, name: str) -> str | None:
        """Return the header that is ``name``, or else is so in another letter case."""
        alike = (each for each in self.header if _key(each) == _key(name))
        return name if name in self.header else next(alike, None)

    def require(self, name: str) -> str:
        if (header := self.find(name)) is None:
            shown = ", ".join(map(repr, self.header[:30])) + ", ..." * (len(self.header) > 30)
            raise ValueError(f"{self.path} has no column {name!r}; its columns are {shown}")
        return header

    def text(self, name: str) -> NDArray[np.str_]:
        """Return a column's cells, none of which may be empty."""
        return np.array(self._filled(name).astype(str).str.normalize("NFC").tolist())

    def numbers(self, names: Sequence[str], remedy: str = "") -> NDArray[np.float64]:
        """Return (rows, names) finite numbers. ``remedy`` is offered for a column of text."""
        import pandas as pd

        columns = [self._filled(name) for name in names]
        written = [column for column in columns if column.dtype.kind not in "biuf"]
        mark = self._decimal_mark(written)
        values = np.empty((len(self), len(names)))
        for position, column in enumerate(columns):
            parsed = column
            if column.dtype.kind not in "biuf":
                parsed = column.str.replace("\N{MINUS SIGN}", "-").str.replace(mark, ".")
                if parsed.iloc[0].lower() in _TRUTH:
                    parsed = parsed.str.lower().map(_TRUTH)
            values[:, position] = pd.to_numeric(parsed, errors="coerce")
            bad = ~(np.abs(values[:, position]) <= np.finfo(np.float32).max)
            if bad.any():
                cell = str(column.iloc[bad.argmax()])
                if "," in cell and any(map(str.isdigit, cell)):
                    remedy = "save numbers with decimal points and no thousands separators"
                elif not (bad.all() and remedy):
                    remedy = "correct it or delete the row"
                raise ValueError(
                    f"{self.place(bad.argmax())}: {self.require(names[position])!r} holds "
                    f"{cell[:40]!r}, which is not a finite number; {remedy}"
                )
        return values

    def place(self, row: int | np.integer[Any]) -> str:
        unit = "row" if self.path.suffix.lower() in PARQUET + WORKBOOKS else "line"
        return f"{self.path}, {unit} {self.cells.index[row]}"

    def _filled(self, name: str) -> Any:
        header = self.require(name)
        if self.header.count(header) > 1:
            raise ValueError(f"{self.path} has several columns called {header!r}; rename them")
        column = self.cells.iloc[:, self.header.index(header)]
        if (empty := column.isna().to_numpy()).any():
            raise ValueError(
                f"{self.place(empty.argmax())}: {header!r} is empty; fill it in or delete the row"
            )
        return column

    def _decimal_mark(self, columns: list[Any]) -> str:
        """A comma only if no number has a point, and the commas cannot all mark thousands."""
        commas = [column[column.str.contains(",", regex=False)] for column in columns]
        if not any(map(len, commas)) or any(c.str.contains(r"\.\d").any() for c in columns):
            return "."
        thousands = all(c.str.fullmatch(r"\D?[1-9]\d{0,2}(,\d{3})+").all() for c in commas)
        return "." if thousands and not self.semicolons else ","


def read_table(path: Path, column: str | None = None, sheet: str | None = None) -> Sheet:
    """Read a CSV, TSV, Parquet or Excel file, without its empty rows and any title.

    Args:
        path: The file.
        column: A column that the table is known to have, which tells the header from a title.
        sheet: A workbook's sheet. It may be left out if only one can be meant.
    """
    import pandas as pd

    if not path.is_file():
        raise FileNotFoundError(f"there is no table at {path}; give a CSV, Parquet or xlsx file")
    suffix, delimiter = path.suffix.lower(), None
    try:
        if suffix in PARQUET:
            return _typed(path, pd.read_parquet(path))
        as_text = {"header": None, "dtype": str, "keep_default_na": False}
        if suffix in WORKBOOKS:
            grids = pd.read_excel(path, sheet and [sheet], engine="calamine", **as_text)
        else:
            text, delimiter = _sniff(path)
            names = range(1 + max((line.count(delimiter) for line in text.split("\n")), default=0))
            options = {"names": names, "skip_blank_lines": False, "skipinitialspace": True}
            grids = {"": pd.read_csv(io.StringIO(text), sep=delimiter, **options, **as_text)}
    except (OSError, MemoryError):
        raise
    except Exception as error:  # Each reader has its own errors, with no common base.
        raise ValueError(
            f"{path} cannot be read as a table ({str(error).strip()[:200]}); "
            "save it again as CSV, Parquet or xlsx"
        ) from error
    sheets = {name: _below_header(path, grid, column, delimiter) for name, grid in grids.items()}
    tables = {name: each for name, each in sheets.items() if each is not None}
    if not tables:
        raise ValueError(f"{path} holds no table; it needs a header, and rows below it")
    tables = {name: t for name, t in tables.items() if column and t.find(column)} or tables
    if len(tables) > 1 and (column is None or next(iter(tables.values())).find(column)):
        raise ValueError(
            f"{path} has tables on the sheets {list(tables)}; "
            "keep one, or for a Table's own file choose it with --data.sheet"
        )
    return next(iter(tables.values()))


def _sniff(path: Path) -> tuple[str, str]:
    """Return a file's text and its delimiter."""
    import chardet
    import clevercsv

    content = path.read_bytes()
    encoding = chardet.detect(content, max_bytes=len(content) + 1)["encoding"] or "utf-8"
    text = io.StringIO(content.decode(encoding), newline=None).read().replace("\0", "")
    sample = "\n".join(text.split("\n", _SNIFFED_LINES)[:_SNIFFED_LINES])
    dialect = clevercsv.Sniffer().sniff(sample, delimiters=[",", ";", "\t", "|"])
    return text, (dialect and dialect.delimiter) or ","


def _typed(path: Path, frame: Any) -> Sheet:
    if not len(frame):
        raise ValueError(f"{path} holds no table; it has no rows")
    frame = frame.reset_index(drop=frame.index.names == [None]).dropna(how="all")
    frame = frame.apply(lambda c: c if c.dtype.kind in "biuf" else _trimmed(c.astype("string")))
    return Sheet(path, [_tidy(name) for name in frame.columns], frame.set_axis(frame.index + 1))


def _below_header(path: Path, grid: Any, column: str | None, delimiter: str | None) -> Sheet | None:
    grid = grid.set_axis(grid.index + 1).astype("string").apply(_trimmed)
    grid = grid.dropna(how="all").dropna(how="all", axis=1)
    if len(grid) < 2:
        return None
    # The header is the first row that is as full as most, but for a corner left empty.
    filled = grid.iloc[:, min(1, grid.shape[1] - 1) :].notna().sum(axis=1)
    top = filled.clip(upper=filled.mode().max()).iloc[:_SNIFFED_LINES]
    if column is not None:
        naming = [n for n in top.index if _key(column) in map(_key, grid.loc[n].dropna())]
        top = top.loc[naming] if naming else top
    line = top.idxmax()
    cells = grid.loc[line + 1 :]
    used = grid.loc[line:].notna().any()  # A title may be wider than its table.
    header = [_tidy(name) for name in grid.loc[line, used].fillna("")]
    table = Sheet(path, header, cells.loc[:, used], semicolons=delimiter == ";")
    if len(cells) and len(header) > 1 and not header[-1]:
        place = table.place(table.cells.iloc[:, -1].notna().to_numpy().argmax())
        raise ValueError(f"{place} has more cells than the header; name them or delete them")
    return table if len(cells) else None


def _trimmed(column: Any) -> Any:
    column = column.str.strip()
    return column.mask(column == "")


def _tidy(name: object) -> str:
    return " ".join(unicodedata.normalize("NFC", str(name)).split())


def _key(name: str) -> str:
    return unicodedata.normalize("NFKC", _tidy(name)).casefold()
