"""Reads Weka's ARFF files: declarations of the columns, and then rows as in a CSV file."""

import csv
import re
from dataclasses import replace
from pathlib import Path

from qkzoo.datamodules.readers.cells import tidy_name
from qkzoo.datamodules.readers.rows import gather
from qkzoo.datamodules.readers.sheet import Sheet
from qkzoo.errors import InputError

_ATTRIBUTE = re.compile(r"""@attribute\s+(?:'(.*?)'|"(.*?)"|([^\s{]+))\s*(.+)""", re.IGNORECASE)


def read_arff(path: Path, encoding: str) -> Sheet:
    """Read a file. Its nominal attributes are categories, even if they are written as numbers."""
    stripped = enumerate(map(str.strip, path.read_text(encoding).split("\n")), 1)
    lines = [(number, line) for number, line in stripped if line and not line.startswith("%")]
    start = next((k for k, (_, line) in enumerate(lines) if line.lower().startswith("@data")), 0)
    declared = [found for _, line in lines[:start] if (found := _ATTRIBUTE.fullmatch(line))]
    if not declared or not (data := lines[start + 1 :]):
        raise InputError(f"{path} is no ARFF file; it needs @attribute lines, @data, and rows")
    if data[0][1].startswith("{"):
        raise InputError(f"{path} is a sparse ARFF file; save it as a dense one, or as CSV")
    header = [tidy_name(each[1] or each[2] or each[3] or "") for each in declared]
    nominal = [name for name, each in zip(header, declared, strict=True) if each[4][0] == "{"]
    rows = ((number, _cells(line)) for number, line in data)
    sheet = gather(path, header, rows, ",")
    return replace(sheet, decimal_marks={"."}, categorical=nominal)


def _cells(line: str) -> list[str]:
    quote = found[0] if (found := re.search("['\"]", line)) else "'"
    delimiter = "\t" if "," not in line else ","
    rows = csv.reader(
        [line], delimiter=delimiter, quotechar=quote, escapechar="\\", skipinitialspace=True
    )
    return next(rows)
