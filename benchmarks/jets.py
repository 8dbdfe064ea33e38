"""Times the jet pipeline: features from 1.2 million jets, a noisy evaluation, and top/qkan.

    python benchmarks/jets.py features|noise|pipeline [--jets N] [--run RUN ...]

It reads the top-tagging files in the data folder, and writes only to a temporary folder.
"""

import argparse
import multiprocessing
import resource
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

from timing import side_by_side


def tile(source: Path, target: Path, jets: int) -> None:
    """Repeat a file's first jets up to that number, under the same schema and compression."""
    import tables

    with tables.open_file(source) as original, tables.open_file(target, "w") as tiled:
        rows = original.root.table.table.read(0, 20_000)
        group = tiled.create_group("/", "table")
        table = original.root.table.table.copy(group, "table", stop=1)
        while table.nrows < jets:
            table.append(rows[: jets - table.nrows])


def load_twice(folder: str) -> tuple[float, float, int, float]:
    """Return the seconds without and with the cache, the samples, and the peak memory in GB."""
    from qkzoo.datamodules import TopTagging

    seconds = []
    for _ in range(2):
        start = time.perf_counter()
        count = len(TopTagging(root=folder, path=folder).samples.labels)
        seconds.append(time.perf_counter() - start)
    unit = 1 if sys.platform == "darwin" else 1024
    return *seconds, count, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9


def features(jets: int) -> None:
    from qkzoo.datamodules import TopTagging

    with tempfile.TemporaryDirectory() as folder:
        for split, source in TopTagging().files().items():
            tile(source, Path(folder, source.name), jets if split == "train" else 1000)
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
            cold, cached, count, peak = fresh.submit(load_twice, folder).result()
    print(f"{jets:,} jets to features ({count:,} kept): {cold:.1f} s, {peak:.2f} GB at the peak")
    print(f"From the cache: {cached:.1f} s. Targets for 1.2 million: 120 s and 2 GB.")


def noise(runs: list[Path]) -> None:
    import torch

    from qkzoo.checkpoint import read_checkpoint
    from qkzoo.datamodules import TopTagging
    from qkzoo.zoo.loading import restore

    data = TopTagging()
    batches = torch.from_numpy(data.samples.inputs[data.split.test]).split(256)
    backends = [{}, {"shots": 1024}, {"noise": "manila"}, {"noise": "manila", "shots": 1024}]

    @torch.no_grad()
    def evaluate(model: torch.nn.Module) -> None:
        for batch in batches:
            model(batch)

    print(f"\nOne evaluation of {len(data.split.test):,} jets. Target: at most 3x the ideal one.\n")
    print("| Run | Options | First, with tracing, s | Ratio | Then, ms | Ratio |")
    print("| --- | --- | ---: | ---: | ---: | ---: |")
    for run in runs:
        checkpoint = read_checkpoint(run / "best.ckpt")
        spec = checkpoint.provenance.config["model"]
        evaluate(restore(checkpoint))  # The imports and numba's kernels load here.
        specs = ({**spec, "init_args": spec["init_args"] | options} for options in backends)
        calls, firsts = [partial(evaluate, restore(checkpoint, each)) for each in specs], []
        for call in calls:
            start = time.perf_counter()
            call()
            firsts.append(time.perf_counter() - start)
        times = side_by_side(*calls, seconds=0.4)
        for options, first, then in zip(backends, firsts, times, strict=True):
            traced = f"{first:.2f} | {first / firsts[0]:.1f}x"
            steady = f"{then * 1e3:.1f} | {then / times[0]:.1f}x"
            print(f"| {run.name} | {options or 'ideal'} | {traced} | {steady} |")


def pipeline() -> None:
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        command = [sys.executable, "-m", "qkzoo", "fit", "--config", "top/qkan", "--out", folder]
        subprocess.run(command, check=True, capture_output=True)
    print(f"top/qkan, from start to exit: {time.perf_counter() - start:.0f} s. Target: 300 s.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("part", choices=["features", "noise", "pipeline"])
    parser.add_argument("--jets", type=int, default=1_200_000)
    parser.add_argument("--run", type=Path, nargs="+", default=[], help="Trained QKAN runs.")
    options = parser.parse_args()
    if options.part == "noise" and not options.run:
        parser.error("noise needs --run, the folder of a top/qkan or top/qkan-wide fit")
    parts = {"features": partial(features, options.jets), "noise": partial(noise, options.run)}
    parts.get(options.part, pipeline)()
