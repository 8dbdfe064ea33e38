"""Which files of a folder are a report's own, and so may be replaced or removed."""

import re
from pathlib import Path

PAGE = "report.html"
_MARK = b'<meta name="generator" content="qkzoo">'
_TABLES = [f"{n}.{kind}" for n in ("table", "comparisons") for kind in ("csv", "parquet", "tex")]


def check_replaceable(folder: Path) -> None:
    """Only an earlier report's files may be overwritten. The page is the first to be written."""
    if folder.is_file():
        raise FileExistsError(f"--out {folder} is a file; name a folder")
    if not _earlier_page(folder):
        for path in (folder / name for name in (PAGE, *_TABLES)):
            if path.exists():
                raise FileExistsError(f"{path} is not from a report; give the report another --out")


def remove_report(folder: Path) -> None:
    """Delete an earlier report's tables and figures, whose verdicts may no longer hold."""
    if page := _earlier_page(folder):
        figures = re.findall(r"<code>(figures/[\w-]+\.pdf)</code>", page.decode(errors="replace"))
        for name in (*_TABLES, *figures, PAGE):
            (folder / name).unlink(missing_ok=True)


def _earlier_page(folder: Path) -> bytes:
    page = (folder / PAGE).read_bytes() if (folder / PAGE).is_file() else b""
    return page if _MARK in page[:500] else b""
