"""The tables and verdicts that close a command."""

import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Column, Table

from qkzoo.analysis.comparison import UNTRAINED, Family
from qkzoo.analysis.final import final_note
from qkzoo.analysis.metric_list import METRICS
from qkzoo.analysis.results import Result
from qkzoo.analysis.study import Study
from qkzoo.analysis.tables import FIGURES, TextTable, method, model_sheet


def print_results(results: dict[str, Any], folder: Path) -> None:
    """Print each split's metrics; for a cross-validation, their mean and standard deviation."""
    folds = results.get("folds", [results])
    means, spreads = results.get("mean", results), results["std"] if len(folds) > 1 else None
    title = f"Mean ± std of {len(folds)} folds" if spreads else None
    table = Table("metric", *means, title=title, box=box.SIMPLE_HEAD)
    for name in METRICS:
        cells = (
            _number(metrics[name]) + (f" ± {_number(spreads[split][name])}" if spreads else "")
            for split, metrics in means.items()
        )
        table.add_row(name, *cells)
    if not spreads:
        table.add_row("samples", *(f"{folds[0][split]['samples']:,}" for split in means))
    console = Console(markup=False, highlight=False, emoji=False)
    console.print(table)
    for split in means:
        if missing := sorted({name for fold in folds for name in fold[split]["missing_classes"]}):
            print(f"Left out of the averages where {split} has no sample: {', '.join(missing)}")
    print(f"Results are in {folder}")


def print_fit(fit: Result, folder: Path) -> None:
    """Print one fit's metrics. A final model has at most those of validation."""
    if fit.is_final:
        print(textwrap.fill(final_note(fit), min(Console().width, 100)))
    if fit.metrics:
        print_results(fit.metrics, folder)
    else:
        print(f"Results are in {folder}")


def print_study(study: Study, families: Sequence[Family]) -> None:
    for family in families:
        summary = textwrap.fill(family.summary(), min(Console().width, 100))
        _show(f"{family.title}\n{summary}", _by_verdict(family))
    if families:
        print(textwrap.fill(method(study), min(Console().width, 100)), end="\n\n")
    folds = len(study.fits)
    _show(f"On test, mean ± std of {folds} folds" if folds > 1 else "On test", model_sheet(study))
    for note in study.remarks():
        print(f"{note}.")


def _by_verdict(family: Family) -> TextTable:
    """Put the comparisons under their verdicts, which keeps the table narrow."""
    groups: dict[str, list[Sequence[str]]] = {}
    for each, numbers in zip(family.comparisons, family.numbers(), strict=True):
        name = each.role or f"{each.model.name} vs {each.other.name}"
        groups.setdefault(each.finding.verdict, []).append([f"  {name}", *numbers])
    for role in family.untrained:
        groups.setdefault(UNTRAINED, []).append([f"  {role}"])
    rows = [row for verdict in groups for row in ([verdict], *groups[verdict])]
    return TextTable(["", *FIGURES], rows)


def _show(title: str, sheet: TextTable) -> None:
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


def _number(value: float | None) -> str:
    return "n/a" if value is None else f"{value:.4f}"
