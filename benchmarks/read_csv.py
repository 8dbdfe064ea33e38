"""Times `Table` against pandas.read_csv on clean CSV files, and measures their peak memory.

    python benchmarks/read_csv.py [--rows 200000] [--cpu]

`Table.load` goes from the file to its samples. Memory is the most that a fresh process grows by
during one call, after its imports, and is read from Linux's /proc.
"""

import argparse
import multiprocessing
import re
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv
from timing import side_by_side

from qkzoo.datamodules import Table

WORDS = np.array(["north", "south", "east", "west", "centre", "abroad", "unknown"])


def columns(case: str, rows: int) -> dict[str, np.ndarray]:
    random = np.random.default_rng(0)
    if case == "40 decimals":
        made = [random.normal(size=rows).round(6) for _ in range(40)]
    elif case == "100 single digits":
        made = [random.integers(10, size=rows, dtype=np.int8) for _ in range(100)]
    else:
        made = [random.choice(WORDS, rows) for _ in range(10)]
        made += [random.integers(1000, size=rows) for _ in range(5)]
        made += [random.normal(size=rows).round(3) for _ in range(5)]
        made[-1][random.random(rows) < 0.05] = np.nan
    return {f"x{k}": each for k, each in enumerate(made)} | {
        "label": random.choice(WORDS[:2], rows)
    }


def write(path: Path, case: str, rows: int) -> Path:
    table = pa.table({k: pa.array(v, from_pandas=True) for k, v in columns(case, rows).items()})
    csv.write_csv(table, path, csv.WriteOptions(quoting_style="none"))
    return path


def load(path: Path) -> object:
    return Table(path=str(path), target="label").load()


def megabytes(field: str) -> float:
    return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def growth(read: Callable[[Path], object], small: Path, path: Path) -> float:
    read(small)  # Its imports are no part of it.
    before = megabytes("VmRSS")
    Path("/proc/self/clear_refs").write_text("5")  # Forget the peak so far.
    read(path)
    return megabytes("VmHWM") - before


def peak(read: Callable[[Path], object], small: Path, path: Path) -> float:
    with multiprocessing.get_context("forkserver").Pool(1) as pool:
        return pool.apply(growth, (read, small, path))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=200_000)
    parser.add_argument("--cpu", action="store_true", help="Time the CPU, not the clock.")
    options = parser.parse_args()
    clock = time.process_time if options.cpu else time.perf_counter
    multiprocessing.set_forkserver_preload(["qkzoo.datamodules"])
    print(f"{options.rows:,} rows. Targets: 1.5x the time, 2x the memory, 10x a tenth's time.\n")
    print("| Columns | pandas, s | qkzoo, s | Ratio | pandas, MB | qkzoo, MB | Ratio | Tenfold |")
    print("| --- |" + " ---: |" * 7)
    for case in ("40 decimals", "100 single digits", "10 of text and 10 of numbers"):
        with TemporaryDirectory() as folder:
            sizes = 100, options.rows // 10, options.rows
            small, tenth, path = (write(Path(folder, f"{n}.csv"), case, n) for n in sizes)
            calls = partial(pd.read_csv, path), partial(load, path), partial(load, tenth)
            theirs, ours, of_tenth = side_by_side(*calls, clock=clock)
            their_peak, our_peak = (peak(read, small, path) for read in (pd.read_csv, load))
        times = f"{theirs:.2f} | {ours:.2f} | {ours / theirs:.2f}"
        peaks = f"{their_peak:.0f} | {our_peak:.0f} | {our_peak / their_peak:.2f}"
        print(f"| {case} | {times} | {peaks} | {ours / of_tenth:.1f}x |", flush=True)


if __name__ == "__main__":
    main()
