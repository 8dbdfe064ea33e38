"""Times whole commands, start-up included, beside their targets.

    python benchmarks/study.py [lfw] [demo] [fit] [--keep FOLDER]

`lfw` downloads the faces if they are missing. Run it twice after an install, as the first run
compiles the kernels.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

LFW = "compare lfw/qcnn lfw/fqkan lfw/hqkan --controls --data.folds 5 --data.repeats 1"
DEMO = "compare digits/cnn digits/kan digits/qcnn digits/hqkan --data.repeats 1"
FIT = "fit --config digits/hqkan"


def timed(line: str, folder: Path) -> tuple[float, float]:
    """Return a command's seconds in all, and those from its results to its report."""
    command = [sys.executable, "-u", "-m", "qkzoo", *line.split(), "--out", str(folder)]
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        marks = {}
        for text in process.stdout:
            print(text, end="", file=sys.stderr)
            marks[text[:10]] = time.perf_counter()
    if process.returncode:
        sys.exit(f"qkzoo {line} failed")
    return time.perf_counter() - start, marks["The report"] - marks.get("Results ar", start)


def row(case: str, seconds: float, target: float | None = None) -> None:
    goal = "" if target is None else f"{target:g}" + " (missed)" * (seconds > target)
    print(f"| {case} | {seconds:.1f} | {goal} |", flush=True)


def rebuild(folder: Path, case: str, target: float) -> None:
    row(f"`qkzoo report` on {case}", timed(f"report {folder}", folder)[0], target)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=["lfw", "demo", "fit"])
    parser.add_argument("--keep", type=Path, help="A new folder in which to leave the runs.")
    options = parser.parse_args()
    root = options.keep or Path(tempfile.mkdtemp())
    print("| Command | Seconds | Target |\n| --- | ---: | ---: |")
    try:
        if "lfw" in options.cases:
            row(f"`qkzoo {LFW}`", timed(LFW, root / "lfw")[0], 300)
            rebuild(root / "lfw", "that study", 15)
        if "demo" in options.cases:
            row("`make demo`", timed(DEMO, root / "demo")[0], 120)
        if "fit" in options.cases:
            row(f"The report that ends `qkzoo {FIT}`", timed(FIT, root / "fit")[1], 5)
            rebuild(root / "fit", "that fit", 5)
    finally:
        if not options.keep:
            shutil.rmtree(root)


if __name__ == "__main__":
    main()
