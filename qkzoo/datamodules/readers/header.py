"""Finds the header among a table's first rows, and never takes a row of data for it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from qkzoo.datamodules.readers.cells import GAPS, name_key, tidy_name
from qkzoo.datamodules.readers.numerals import is_number
from qkzoo.errors import InputError

FIRST_ROWS = 60  # that are searched
_MOST_COLUMNS = 200  # that are compared, to tell names from data
Row = Sequence[str]


@dataclass(frozen=True)
class Request:
    """Which table to read, and what is known of it.

    Args:
        known: Names of its columns, which tell the header from a title.
        has_header: If not, its columns are named 1, 2, ...
    """

    path: Path
    known: Sequence[str] = ()
    has_header: bool = True

    def named_in(self, row: Row) -> int:
        """Count the known names that a row holds."""
        keys = set(map(name_key, self.known if self.has_header else ()))
        return len(keys.intersection(map(name_key, row))) if keys else 0

    def no_table(self) -> InputError:
        needs = "a header, and rows below it" if self.has_header else "rows"
        return InputError(f"{self.path} holds no table; it needs {needs}")


def find_header(request: Request, rows: Sequence[Row], places: Sequence[str]) -> tuple[Row, int]:
    """Return the columns' names, and the position of the first row of data.

    Args:
        rows: The first rows that are not empty, with their cells trimmed.
        places: What a message calls each, such as "line 3".
    """
    if len(rows) < 1 + request.has_header:
        raise request.no_table()
    if not request.has_header:
        return _numbered(request, rows, places)
    position = likeliest_header(request, rows)
    header, below = rows[position], rows[position + 1 :]
    if request.known and _is_no_header(request, header, below):
        first = next(k for k in fullest_first(rows) if k <= position)
        raise InputError(
            f"{request.path} seems to have no header, as {places[first]} looks like data; add one, "
            f"or give --data.header false, which names the columns 1 to {filled_width(header)}"
        )
    if not below:
        raise request.no_table()
    width = filled_width(header)
    above = [k for k in range(position) if filled_width(rows[k]) == width]
    lost = [k for k in above if _is_data(rows[k], below) and not _is_axis(rows[k], below)]
    if len(lost) * width > 2:  # One pair of cells may be a note, such as "Rows, 30".
        raise InputError(
            f"{request.path} has data on {places[lost[0]]}, above the header on "
            f"{places[position]}; move the header to the top, or delete what is above it"
        )
    return [tidy_name(name) for name in header], position + 1


def likeliest_header(request: Request, rows: Sequence[Row]) -> int:
    """Return the position of the first full row among those with most known names."""
    return max(fullest_first(rows), key=lambda k: request.named_in(rows[k]))


def fullest_first(rows: Sequence[Row]) -> list[int]:
    """Order positions so that the rows that are as full as most come first, and titles last."""
    start = min(next(k for k, cell in enumerate(row) if cell) for row in rows)
    filled = [sum(map(bool, row[start + 1 :])) for row in rows]  # The corner may be left empty.
    usual = max(Counter(filled).items(), key=lambda item: item[::-1])[0]
    # R writes no cell above its row names, so its header is one short.
    is_r = len(rows[0]) > 1 and all(rows[0]) and {len(r) - 1 for r in rows[1:]} == {len(rows[0])}
    return sorted(range(len(rows)), key=lambda k: -usual if is_r else -min(filled[k], usual))


def filled_width(row: Row) -> int:
    """Count a row's cells, without the empty ones at its end."""
    return next((len(row) - k for k, cell in enumerate(reversed(row)) if cell.strip()), 0)


def usual_width(rows: Sequence[Row]) -> int:
    return Counter(map(len, rows)).most_common(1)[0][0]


def _numbered(request: Request, rows: Sequence[Row], places: Sequence[str]) -> tuple[Row, int]:
    width = usual_width(rows)

    def is_title(row: Row) -> bool:
        is_lone_text = filled_width(row) == 1 < width and not is_number(row[0])
        return is_lone_text and (len(row) < width or bool(_above_numbers(row, rows)))

    start = next(k for k, row in enumerate(rows) if not is_title(row))
    cells = _above_numbers(rows[start], rows[start + 1 :])
    if cells and not any(map(is_number, cells)):
        raise InputError(
            f"{request.path} seems to have a header, as {places[start]} has text above numbers; "
            "give --data.header true, or delete that row"
        )
    return [str(k + 1) for k in range(width)], start


def _is_no_header(request: Request, row: Row, below: Sequence[Row]) -> bool:
    """Whether it is data. It may hold a known name by chance, such as the class 1 or yes."""
    named = request.named_in(row)
    if named > max(1, len(request.known) / 2) or _is_axis(row, below):
        return False
    if below and not _is_data(row, below):
        return False
    if not (named and below):
        return bool(below) or any(map(is_number, row))
    keys = set(map(name_key, request.known))
    place = next(k for k, cell in enumerate(row) if name_key(cell) in keys)
    return is_number(row[place]) or _recurs(row, place, below)


def _is_data(row: Row, below: Sequence[Row]) -> bool:
    """Whether it has numbers where the rows below do; or, without numbers, their very words."""
    if cells := _above_numbers(row, below):
        return 2 * sum(map(is_number, cells)) > len(cells)
    places = [k for k, cell in enumerate(row[:_MOST_COLUMNS]) if cell]
    return 2 * sum(_recurs(row, k, below) for k in places) > len(places)


def _is_axis(row: Row, below: Sequence[Row]) -> bool:
    """Whether its numbers are names, such as pandas' 0, 1, 2, or years, or wavelengths."""
    places = [k for k, c in enumerate(row[:_MOST_COLUMNS]) if c.replace(".", "", 1).isdecimal()]
    steps = np.diff([float(row[k]) for k in places])
    counts_up = len(steps) >= 2 and (steps == steps[0]).all() and steps[0] >= 1
    is_ordered = len(steps) >= 10 and ((steps > 0).all() or (steps < 0).all())
    return bool(counts_up or is_ordered) and not all(_recurs(row, k, below) for k in places)


def _above_numbers(row: Row, below: Sequence[Row]) -> list[str]:
    """Return a row's values in the columns that are mostly numbers below it."""
    found = []
    for place, cell in enumerate(row[:_MOST_COLUMNS]):
        written = [each[place] for each in below if place < len(each) and each[place] not in GAPS]
        if cell not in GAPS and 2 * sum(map(is_number, written)) > len(written):
            found.append(cell)
    return found


def _recurs(row: Row, place: int, below: Sequence[Row]) -> bool:
    return any(each[place : place + 1] == row[place : place + 1] for each in below if each != row)
