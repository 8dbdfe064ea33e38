"""Times every subcommand, start-up included, on synthetic data and on ten times as much.

    python benchmarks/commands.py [NAME ...]

A name picks the rows that start with it, such as `predict`. Run it twice after an install, as the
first run compiles the kernels. The target is that neither time nor memory grows more than tenfold.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

GROWTH = 10
ROWS, FEATURES, PICTURES, CLASSES = 3000, 37, 300, 4
SHORT = "--trainer.max_epochs 3"
TABLE = f"--data Table --data.path table.csv --data.target label --data.group patient {SHORT}"
FOLDER = f"--data ImageFolder --data.path pictures --data.size 40 --data.root cache {SHORT}"
TRAINED = "--ckpt_path table/best.ckpt"
LINES = {
    "fit, table": f"fit --config digits/hqkan {TABLE} --out table",
    "fit, pictures": f"fit --config digits/cnn {FOLDER} --out folder",
    "cv": f"cv --config digits/kan {TABLE}",
    "compare --controls": f"compare digits/hqkan --controls {TABLE} --data.repeats 1",
    "sweep, 2 trials": f"sweep kan-grid --count 2 {TABLE} --data.folds 3",
    "report": "report table",
    "validate": f"validate {TRAINED}",
    "test": f"test {TRAINED}",
    "predict, table": f"predict {TRAINED} --input table.csv",
    "predict, pictures": "predict --ckpt_path folder/best.ckpt --input pictures",
    "explain": f"explain {TRAINED}",
    "export": f"export {TRAINED} --out model.onnx",
    "profile": f"profile {TRAINED}",
}


def write_data(folder: Path, scale: int) -> None:
    random = np.random.default_rng(0)
    patients = random.integers(ROWS * scale // 3, size=ROWS * scale)
    labels = patients % CLASSES
    values = random.normal(random.normal(0, 0.4, (CLASSES, FEATURES))[labels]).round(5)
    table = pd.DataFrame(values).add_prefix("x").assign(patient=patients, label=labels)
    table.to_csv(folder / "table.csv", index=False)
    for number in range(PICTURES * scale):
        (home := folder / "pictures" / str(number % CLASSES)).mkdir(parents=True, exist_ok=True)
        coarse = random.integers(200, size=(9, 12, 3), dtype=np.uint8) + 10 * (number % CLASSES)
        Image.fromarray(coarse).resize((320, 240)).save(home / f"{number}.jpg")


def measure(line: str, folder: Path) -> tuple[float, float]:
    """Return a command's seconds, and the peak gigabytes of its largest process."""
    with tempfile.TemporaryFile("w+") as log:
        start = time.perf_counter()
        command = [sys.executable, "-m", "qkzoo", *line.split()]
        process = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            log.seek(0)
            sys.exit(f"qkzoo {line} failed:\n{log.read()}")
    return time.perf_counter() - start, usage.ru_maxrss / 1e6


def main() -> None:
    wanted = ("fit", *sys.argv[1:]) if sys.argv[1:] else ""  # The others need the checkpoints.
    with tempfile.TemporaryDirectory() as small, tempfile.TemporaryDirectory() as large:
        write_data(Path(small), 1)
        write_data(Path(large), GROWTH)
        print("| Command | Seconds | At 10x | Peak GB | At 10x |\n| --- |" + " ---: |" * 4)
        for name, line in LINES.items():
            if name.startswith(wanted):
                times, peaks = zip(*(measure(line, Path(at)) for at in (small, large)), strict=True)
                cells = (
                    f"{before:.1f} | {after:.1f}" + " (missed)" * (after > GROWTH * before)
                    for before, after in (times, peaks)
                )
                print(f"| `{name}` | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
