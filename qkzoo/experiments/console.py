"""The table that closes a command."""

from pathlib import Path

from lightning.pytorch.utilities import rank_zero_only
from rich import box
from rich.console import Console
from rich.table import Table

from qkzoo.experiments.folders import Results


@rank_zero_only
def print_results(results: Results, folder: Path) -> None:
    """Print each split's metrics; for a cross-validation, their mean and standard deviation."""
    folds = results.get("folds", [results])
    means, spreads = results.get("mean", results), results["std"] if len(folds) > 1 else None
    title = f"Mean ± std of {len(folds)} folds" if spreads else None
    table = Table("metric", *means, title=title, box=box.SIMPLE_HEAD)
    for name, value in next(iter(means.values()), {}).items():
        if isinstance(value, float | None):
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


def _number(value: float | None) -> str:
    return "n/a" if value is None else f"{value:.4f}"
