"""The table and the verdicts that close a comparison."""

from collections.abc import Sequence

from rich import box
from rich.console import Console
from rich.table import Column, Table

from qkzoo.analysis.comparison import Family
from qkzoo.analysis.study import Study
from qkzoo.analysis.tables import Sheet, method, model_sheet, verdict_sheet


def print_study(study: Study, families: Sequence[Family]) -> None:
    console = Console(markup=False, highlight=False, emoji=False)

    def show(sheet: Sheet, title: str) -> None:
        columns = (
            Column(name, justify="left" if k < sheet.labels else "right", overflow="fold")
            for k, name in enumerate(sheet.header)
        )
        table = Table(*columns, box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
        for row in sheet.rows:
            table.add_row(*row)
        # A table that is piped to a file need not wrap.
        width = console.measure(table, options=console.options.update_width(1000)).maximum
        console.width = console.width if console.is_terminal else max(console.width, width)
        console.print(f"\n{title}", style="bold", soft_wrap=True)
        console.print(table)

    for family in families:
        show(verdict_sheet([family]), family.title)
    if families:
        print(method(study))
    folds = len(study.fits)
    show(model_sheet(study), f"Test scores, mean ± std of {folds} folds" if folds > 1 else "Test")
    for note in study.notes:
        print(f"{note}.")
