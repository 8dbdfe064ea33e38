"""Reads qkzoo's own files, and writes them whole or not at all."""

import codecs
import csv
import json
import os
import re
import sys
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from qkzoo.errors import InputError

SCRATCH = ".*.partial*"  # the names of files that are still being written
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")
_FORMULA = re.compile(r"(?![+-]?[\d.]+$)\s*[=+\-@]")


def find_encoding(path: Path) -> str | None:
    """Tell whether a user's file is UTF-8, UTF-16 or Windows' cp1252; or None, if it is no text."""
    import chardet

    found = chardet.detect(path.read_bytes(), max_bytes=sys.maxsize, include_encodings=_ENCODINGS)
    return found["encoding"] and codecs.lookup(found["encoding"]).name


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path, which replaces ``path`` only if the block finishes."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{path.stem}.{uuid.uuid4().hex[:12]}.partial{path.suffix}")
    try:
        yield scratch
        with scratch.open("rb+") as file:
            os.fsync(file.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def remove_scraps(folder: Path, stem: str = "*") -> None:
    """Delete the scratch files of a process that was killed. No other may be writing them."""
    for scrap in folder.glob(f".{stem}{SCRATCH}"):
        scrap.unlink()


def write_bytes(path: Path, content: bytes | memoryview) -> None:
    with atomic(path) as scratch:
        scratch.write_bytes(content)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode())


def write_json(path: Path, content: object) -> None:
    write_text(path, json.dumps(content, indent=2, ensure_ascii=False, allow_nan=False) + "\n")


def read_json(path: Path) -> dict[str, Any]:
    """Return a file's content, or nothing if there is no such file."""
    try:
        return dict(json.loads(path.read_bytes())) if path.exists() else {}
    except (ValueError, TypeError) as error:
        raise InputError(f"{path} is damaged ({error}); remove it, and run that again") from error


def read_yaml(path: Path) -> dict[str, Any]:
    return dict(yaml.load(path.read_bytes(), getattr(yaml, "CSafeLoader", yaml.SafeLoader)))


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write a table in which no text is a formula to a spreadsheet."""
    with atomic(path) as scratch:
        _write_rows(scratch, [header, *rows])


def write_records(path: Path, records: Sequence[Mapping[str, object]]) -> None:
    """Write a row for each record, under the keys of the fullest one."""
    header = max((list(record) for record in records), key=len)
    write_csv(path, header, ([record.get(key) for key in header] for record in records))


def unmarked(cell: str) -> str:
    """Take off the apostrophe that a CSV file of ours puts before text like a formula."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell[1:]) else cell


@dataclass(frozen=True)
class Named:
    """A column of text, as an array of positions in ``names``."""

    positions: Any
    names: Sequence[str]


def write_columns(path: Path, columns: Mapping[str, Named | Any]) -> None:
    """Write a long table as ``write_csv`` would, from arrays of numbers and ``Named`` columns."""
    import pyarrow.csv

    arrays = [
        pyarrow.array(map(_inert, each.names)).take(each.positions)
        if isinstance(each, Named)
        else each
        for each in columns.values()
    ]
    names = (name for each in columns.values() if isinstance(each, Named) for name in each.names)
    # Arrow quotes either all text or none.
    quoting = "needed" if re.search('[",\r\n]', "".join(names)) else "none"
    options = pyarrow.csv.WriteOptions(include_header=False, quoting_style=quoting)
    with atomic(path) as scratch:
        _write_rows(scratch, [list(columns)])
        with scratch.open("ab") as file:
            pyarrow.csv.write_csv(pyarrow.table(arrays, list(columns)), file, options)


def _write_rows(path: Path, rows: Iterable[Sequence[object]]) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, lineterminator="\n").writerows(map(_inert, row) for row in rows)


def _inert(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell
