"""Reads tables of text as people save them."""

import csv
import io
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from charset_normalizer import from_bytes


@dataclass(frozen=True)
class TextTable:
    path: Path
    header: list[str]
    rows: dict[int, list[str]]  # by line number

    def find(self, name: str) -> str | None:
        """Return the header that is ``name`` in any letter case."""
        return next((each for each in self.header if each.casefold() == name.casefold()), None)

    def column(self, name: str) -> list[str]:
        """Return a column's cells, none of which may be empty."""
        if (header := self.find(name)) is None:
            raise ValueError(f"{self.path} has no column {name!r}; its columns are {self.header}")
        position = self.header.index(header)
        for line, row in self.rows.items():
            if not row[position]:
                raise ValueError(f"{self.path}, line {line}: {header!r} is empty; fill it in")
        return [row[position] for row in self.rows.values()]


def read_text_table(path: Path) -> TextTable:
    """Read a CSV or TSV file, skipping empty rows and any title above the header."""
    text = str(from_bytes(path.read_bytes()).best() or "")
    reader = csv.reader(
        io.StringIO(text, newline=None),
        delimiter=max("\t;,|", key=lambda mark: sum(mark in line for line in text.splitlines())),
        skipinitialspace=True,
    )
    numbered = ((reader.line_num, [cell.strip() for cell in row]) for row in reader)
    rows = {line: row for line, row in numbered if any(row)}
    if len(rows) < 2:
        raise ValueError(f"{path} is not a table; save it as CSV, with a header and rows")
    # The header is the first row that is about as full as most rows are.
    usual = Counter(sum(map(bool, row)) for row in rows.values()).most_common(1)[0][0]
    first = next(
        n for n, row in rows.items() if sum(map(bool, row)) >= min(usual, max(2, usual - 1))
    )
    header = rows[first]
    body = {line: row for line, row in rows.items() if line > first}
    for line, row in body.items():
        if any(row[len(header) :]):
            raise ValueError(f"{path}, line {line} has more cells than the header; fix that line")
        row += [""] * (len(header) - len(row))
    return TextTable(path, header, body)
