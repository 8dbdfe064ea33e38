"""Gathers rows of text into a sheet. A row with too few or too many cells is refused."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa

from qkzoo.datamodules.readers.cells import TextColumn
from qkzoo.datamodules.readers.header import FIRST_ROWS, Row, filled_width
from qkzoo.datamodules.readers.sheet import Sheet
from qkzoo.errors import InputError

Numbered = tuple[int, Row]  # a row, after the number of its first line
_CELLS_AT_ONCE = 2**18  # as Python's own strings, which take several times the room of Arrow's


def written(rows: Iterable[Numbered]) -> Iterator[Numbered]:
    return ((line, row) for line, row in rows if filled_width(row))


def first_rows(rows: Iterable[Numbered]) -> tuple[list[int], list[Row]]:
    """Return the numbers and the trimmed cells of the first rows that are not empty."""
    first = list(islice(written(rows), FIRST_ROWS))
    return [line for line, _ in first], [[cell.strip() for cell in row] for _, row in first]


def gather(path: Path, header: Row, rows: Iterable[Numbered], delimiter: str | None) -> Sheet:
    """Return the sheet of the rows below a header."""
    width, rest = filled_width(header), written(rows)
    lines: list[int] = []
    parts: list[list[pa.Array]] = [[] for _ in range(width)]
    while batch := list(islice(rest, _CELLS_AT_ONCE // width + 1)):
        for line, row in batch:
            if len(row) < width or (len(row) > width and filled_width(row) > width):
                raise _misfit(f"{path}, {'line' if delimiter else 'row'} {line}", row, width)
            lines.append(line)
        columns: Iterator[Sequence[str]] = zip(*(row for _, row in batch), strict=False)
        for part, cells in zip(parts, columns, strict=False):
            part.append(pa.array(cells, pa.string()))
    texts = [TextColumn.of(pa.chunked_array(part, pa.string())) for part in parts]
    return Sheet(path, list(header[:width]), texts, np.array(lines), delimiter)


def _misfit(place: str, row: Row, width: int) -> InputError:
    if len(row) < width:
        return InputError(
            f"{place} has fewer cells than the table has columns, {len(row)} for {width}; "
            "add the missing ones, which may be empty, or delete the line"
        )
    return InputError(
        f"{place} has more cells than the table has columns, {filled_width(row)} for {width}; "
        "name or delete the others, or put quotes around a cell that holds the delimiter"
    )
