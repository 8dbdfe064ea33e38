"""Gathers every score of a run with stages or ``rescore`` into one table, ``scores.parquet``."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from lightning.pytorch.utilities import rank_zero_only

from qkzoo.experiments.folders import Results, read_config
from qkzoo.files import atomic, read_json

TABLE = "scores.parquet"
START = "start.json"  # a stage's scores before training, and its refitted edges
RESCORED = "rescored.json"  # the result's scores under each name of ``rescore``

Row = dict[str, Any]


@rank_zero_only
def write_table(folder: Path, stages: Sequence[str]) -> None:
    """Write a row for each stage, state of training, backend and split. No stages is one fit."""
    rows: list[Row] = []
    config = read_config(folder)
    run = {"fold": config["data"]["init_args"]["fold"], "seed": config["seed_everything"]}
    for stage in stages or [""]:
        start, key = read_json(folder / stage / START), {**run, "stage": stage or None}
        if start:
            rows += _rows({**key, "trained": False}, None, start["scores"], start["edges"])
        rows += _rows({**key, "trained": True}, None, read_json(folder / stage / "metrics.json"))
    for backend, results in read_json(folder / RESCORED).items():
        rows += _rows({**key, "trained": True}, backend, results)
    _write(folder, rows)


@rank_zero_only
def join_tables(folder: Path) -> None:
    """Give a cross-validation one table of its folds' rows, if they have tables."""
    if files := list(folder.glob(f"fold-*/{TABLE}")):
        from pyarrow import parquet

        rows = [row for file in files for row in parquet.read_table(file).to_pylist()]
        _write(folder, sorted(rows, key=lambda row: row["fold"]))


def _rows(
    key: Row, backend: str | None, results: Results, edges: Sequence[Row] = ()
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
