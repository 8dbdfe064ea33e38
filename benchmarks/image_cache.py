"""Decodes and trains on a folder the size of Visual Wake Words, and reports the peak memory.

    python benchmarks/image_cache.py PHOTOGRAPHS [--images 115000] [--steps 20]

The folder is tiled with links to the images below PHOTOGRAPHS. It and its cache, 5.7 GB at the
default size, are temporary. Memory is read from /proc, so this runs on Linux only.
"""

import argparse
import re
import subprocess
import sys
import time
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory

from qkzoo.datamodules.readers.images import find_images

TARGET_GB = 4


def tile(photographs: Path, folder: Path, count: int) -> None:
    for name in ("even", "odd"):
        (folder / name).mkdir(parents=True)
    for number, file in enumerate(islice(cycle(find_images(photographs.absolute())), count)):
        (folder / ("odd" if number % 2 else "even") / f"{number}{file.suffix}").symlink_to(file)


def peak_memory(command: list[str]) -> float:
    """Run a command, and return the most memory that it held beyond the page cache, in GB."""
    peak = 0
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            status = Path(f"/proc/{process.pid}/status").read_text()
            peak = max(peak, sum(map(int, re.findall(r"Rss(?:Anon|Shmem):\s+(\d+)", status))))
            time.sleep(0.02)
    if process.returncode:
        sys.exit(process.returncode)
    return peak * 1024 / 1e9


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photographs", type=Path)
    parser.add_argument("--images", type=int, default=115_000)
    parser.add_argument("--steps", type=int, default=20)
    options = parser.parse_args()
    with TemporaryDirectory() as scratch:
        root = Path(scratch)
        tile(options.photographs, root / "images", options.images)
        arguments = {
            "config": "vww/cnn-kan",
            "data": "ImageFolder",
            "data.path": root / "images",
            "data.root": root,
            "data.size": 128,
            "trainer.max_epochs": 1,
            **{f"trainer.limit_{part}_batches": options.steps for part in ("train", "val", "test")},
            "out": root / "run",
        }
        flags = [f"--{key}={value}" for key, value in arguments.items()]
        peak = peak_memory([sys.executable, "-m", "qkzoo", "fit", *flags])
        cache = sum(file.stat().st_size for file in (root / "cache").iterdir()) / 1e9
    missed = " (missed)" if peak > TARGET_GB else ""
    print("\n| Images | Cache, GB | Peak beyond the page cache, GB | Target, GB |")
    print("| ---: | ---: | ---: | ---: |")
    print(f"| {options.images:,} | {cache:.2f} | {peak:.2f} | {TARGET_GB}{missed} |")


if __name__ == "__main__":
    main()
