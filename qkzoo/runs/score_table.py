"""Gathers every score of a run with stages or ``rescore`` into one table, ``scores.parquet``."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from qkzoo.analysis.results import Result, SplitMetrics
from qkzoo.files import atomic

TABLE = "scores.parquet"

Row = dict[str, Any]


def write_table(folder: Path, result: Result) -> None:
    """Write a row for each stage, state of training, backend and split."""
    rows: list[Row] = []
    run = {"fold": result.data["fold"], "seed": result.config["seed_everything"]}
    for name, stage in (result.stages or {"": result}).items():
        key = {**run, "stage": name or None}
        if start := stage.start:
            rows += _rows({**key, "trained": False}, None, start["scores"], start["edges"])
        rows += _rows({**key, "trained": True}, None, stage.metrics)
        if stage.formula:
            rows += _rows({**key, "trained": True}, "printed", stage.formula.scores)
    for backend, metrics in result.rescored.items():
        rows += _rows({**key, "trained": True}, backend, metrics)
    _write(folder, rows)


def join_tables(folder: Path) -> None:
    """Give a cross-validation one table of its folds' rows, if they have tables."""
    if files := list(folder.glob(f"fold-*/{TABLE}")):
        from pyarrow import parquet

        rows = [row for file in files for row in parquet.read_table(file).to_pylist()]
        _write(folder, sorted(rows, key=lambda row: row["fold"]))


def _rows(
    key: Row, backend: str | None, results: SplitMetrics, edges: Sequence[Row] = ()
) -> Iterator[Row]:
    for split, metrics in results.items():
        row = {**key, "backend": backend, "split": split}
        row |= {name: v for name, v in metrics.items() if isinstance(v, float | int | None)}
        row |= {f"rejection_{at}": v for at, v in metrics["background_rejection"].items()}
        for name in ("fit_r2", "circuit_r2"):
            defined = [edge[name] for edge in edges if edge[name] is not None]
            row[name] = fmean(defined) if defined else None
        yield row | {"edges": list(edges)}


def _write(folder: Path, rows: list[Row]) -> None:
    import pyarrow
    from pyarrow import parquet

    with atomic(folder / TABLE) as scratch:
        parquet.write_table(pyarrow.Table.from_pylist(rows), scratch)
