"""A titled figure, text or table, and its files."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from matplotlib.figure import Figure

from qkzoo.analysis.figures import render
from qkzoo.files import write_bytes, write_csv, write_text

BLUE, RED, GREY = "#1f4e79", "#c0392b", "#9a9a9a"


@dataclass(frozen=True)
class Exhibit:
    """One thing that explains a model. Its text is for a fixed-width font."""

    title: str
    figure: Figure | None = None
    text: str = ""
    table: Sequence[Mapping[str, object]] = ()

    def write(self, folder: Path, name: str) -> None:
        if self.figure:
            for kind, content in render(self.figure, "png", "pdf").items():
                write_bytes(folder / f"{name}.{kind}", content)
        if self.text:
            write_text(folder / f"{name}.txt", f"{self.title}\n\n{self.text}\n")
        if self.table:
            rows = (list(row.values()) for row in self.table)
            write_csv(folder / f"{name}.csv", list(self.table[0]), rows)


def titled(title: str, width: float, height: float) -> Figure:
    """Return a figure, of a size in inches, that is headed by the title."""
    figure = Figure((max(width, 0.085 * len(title)), height), layout="constrained")
    figure.suptitle(title, fontsize=10, parse_math=False)
    return figure
