"""The verdicts and the table that close a comparison."""

import textwrap
from collections.abc import Sequence

from rich import box
from rich.console import Console
from rich.table import Column, Table

from qkzoo.analysis.comparison import Family
from qkzoo.analysis.study import Study
from qkzoo.analysis.tables import FIGURES, Sheet, method, model_sheet


def print_study(study: Study, families: Sequence[Family]) -> None:
    for family in families:
        _show(f"{family.title}\n{family.summary()}", _by_verdict(family))
    if families:
        print(textwrap.fill(method(study), min(Console().width, 100)), end="\n\n")
    folds = len(study.fits)
    _show(f"On test, mean ± std of {folds} folds" if folds > 1 else "On test", model_sheet(study))
    for note in study.notes:
        print(f"{note}.")


def _by_verdict(family: Family) -> Sheet:
    """Put the comparisons under their verdicts, which keeps the table narrow."""
    groups: dict[str, list[Sequence[str]]] = {}
    for each, numbers in zip(family.comparisons, family.numbers(), strict=True):
        name = each.role or f"{each.model.name} vs {each.other.name}"
        groups.setdefault(each.finding.verdict, []).append([f"  {name}", *numbers])
    rows = [row for verdict in sorted(groups) for row in ([verdict], *groups[verdict])]
    return Sheet(["", *FIGURES], rows)


def _show(title: str, sheet: Sheet) -> None:
    first, *numbers = sheet.header
    columns = [Column(first, overflow="fold"), *(Column(n, justify="right") for n in numbers)]
    table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, padding=(0, 0, 0, 1))
    table.pad_edge = False
    for row in sheet.rows:
        table.add_row(*row)
    console = Console(markup=False, highlight=False, emoji=False)
    console.width = 1000  # Rather let a narrow terminal wrap the lines than cut a number short.
    console.print(title, style="bold")
    console.print(table, "")
