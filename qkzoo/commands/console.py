"""The tables and verdicts that close a command."""

import textwrap
from collections.abc import Sequence
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Column, Table

from qkzoo.analysis.comparison import UNTRAINED, Family
from qkzoo.analysis.final import final_note
from qkzoo.analysis.formula_summary import FormulaSummary, formulas_of
from qkzoo.analysis.intervals import score_intervals
from qkzoo.analysis.metric_list import METRICS
from qkzoo.analysis.results import Result, summarize
from qkzoo.analysis.study import Study
from qkzoo.analysis.tables import (
    FIGURES,
    TextTable,
    decision_caption,
    method,
    model_sheet,
    scores_caption,
)

_FORMULA_LINES, _FORMULA_WIDTH = 80, 300  # the most that a terminal is shown


def print_results(fits: Sequence[Result], folder: Path) -> None:
    """Print each split's metrics, as means over the fits, and the interval of those on test."""
    means = summarize([fit.metrics for fit in fits])["mean"]
    title = f"Mean of {len(fits)} folds" if len(fits) > 1 else None
    # Validation has picked the epoch and the threshold, so an interval of its scores would mislead.
    intervals = score_intervals(fits) if "test" in means else {}
    header = ["metric", *means, *["95% interval"] * bool(intervals)]
    table = Table(*header, title=title, box=box.SIMPLE_HEAD)
    for name in METRICS:
        cells = [_number(metrics[name]) for metrics in means.values()]
        if interval := intervals.get(name):
            cells.append(f"[{_number(interval[0])}, {_number(interval[1])}]")
        table.add_row(name, *cells)
    if len(fits) == 1:
        table.add_row("samples", *(f"{fits[0].metrics[split]['samples']:,}" for split in means))
    console = Console(markup=False, highlight=False, emoji=False)
    console.print(table)
    print(_wrapped(decision_caption(fits)))
    for split in means:
        lacking = (name for fit in fits for name in fit.metrics[split]["missing_classes"])
        if missing := sorted(set(lacking)):
            print(f"Left out of the averages where {split} has no sample: {', '.join(missing)}")
    _print_ending(fits, folder)


def print_fit(fit: Result, folder: Path) -> None:
    """Print one fit's metrics. A final model has at most those of validation."""
    if fit.is_final:
        print(_wrapped(final_note(fit)))
    if fit.metrics:
        print_results([fit], folder)
    else:
        _print_ending([fit], folder)


def print_study(study: Study, families: Sequence[Family]) -> None:
    for family in families:
        summary = _wrapped(family.summary())
        _show(f"{family.title}\n{summary}", _by_verdict(family))
    if families:
        print(_wrapped(method(study)), end="\n\n")
    _show(f"On test: {scores_caption(study.fits)}", model_sheet(study).without_empty_columns())
    if study.fits[0].decision.positive is not None:
        print(_wrapped(decision_caption(study.fits)))
    for name, formulas in formulas_of(study).items():
        _print_formula(f"Formula of {name}", formulas)
    for note in study.remarks():
        print(f"{note}.")


def _print_ending(fits: Sequence[Result], folder: Path) -> None:
    if summary := FormulaSummary.of(fits):
        _print_formula("Formula", summary)
    print(f"Results are in {folder}")


def _print_formula(title: str, summary: FormulaSummary) -> None:
    lines = summary.shown.text.split("\n")
    shown = [
        line if len(line) <= _FORMULA_WIDTH else f"{line[:_FORMULA_WIDTH]} ..."
        for line in lines[:_FORMULA_LINES]
    ]
    rest = ["... formula.txt has the whole of it."] * (shown != lines)
    print("", title, _wrapped(summary.caption()), "", *shown, *rest, "", sep="\n")
    for name, sheet in summary.sheets().items():
        _show(name, sheet)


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


def _wrapped(text: str) -> str:
    return textwrap.fill(text, min(Console().width, 100))


def _number(value: float | None) -> str:
    return "n/a" if value is None else f"{value:.4f}"
