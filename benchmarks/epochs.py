"""An epoch of the quantum LFW recipes through the command line, beside PennyLane's devices.

    python benchmarks/epochs.py [RECIPE ...]

Times are the ``seconds`` of history.csv: training, validation and the best checkpoint. The first
epoch compiles the circuit, and is left out. ``default.mixed`` takes minutes an epoch, so it trains
on one batch, without validation, and that time is scaled to the epoch's samples.
"""

import statistics
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
from timing import header, row

from qkzoo.datamodules import LFW

MIXED_BATCH = 8  # default.mixed keeps every gate's density matrices for the backward pass.


def epoch_seconds(recipe: str, epochs: int, *options: str) -> float:
    with TemporaryDirectory() as scratch:
        run = Path(scratch, "run")
        command = ["fit", f"--config={recipe}", f"--out={run}", "--report=false", *options]
        command.append(f"--trainer.max_epochs={epochs}")
        subprocess.run([sys.executable, "-m", "qkzoo", *command], check=True, capture_output=True)
        return statistics.median(pd.read_csv(run / "history.csv").seconds[1:])


def fqkan() -> None:
    theirs = epoch_seconds("lfw/fqkan", 2, "--model.backend=default.qubit")
    row("lfw/fqkan", "default.qubit", theirs, epoch_seconds("lfw/fqkan", 12), 25)


def noisy_qcnn() -> None:
    limits = ["train_batches=1", "val_batches=0", "test_batches=1"]
    options = ["--model.backend=default.mixed", f"--data.batch_size={MIXED_BATCH}"]
    batch = epoch_seconds("lfw/qcnn-noisy", 2, *options, *(f"--trainer.limit_{x}" for x in limits))
    theirs = batch * len(LFW(min_faces=200).split.train) / MIXED_BATCH
    peer = f"default.mixed, scaled from {MIXED_BATCH} samples"
    row("lfw/qcnn-noisy", peer, theirs, epoch_seconds("lfw/qcnn-noisy", 8), 300)


CASES = {"lfw/fqkan": fqkan, "lfw/qcnn-noisy": noisy_qcnn}

if __name__ == "__main__":
    header("One epoch through `qkzoo fit`")
    for name in sys.argv[1:] or CASES:
        CASES[name]()
