"""What surrounds the model: start-up, and the share of a QC5 epoch outside its own arithmetic.

Needs DermaMNIST in the data folder.
"""

import statistics
import subprocess
import sys
import tempfile
import time

from torch.optim import Adam

from qkzoo.cli import main
from qkzoo.zoo import HNNQCn

EPOCHS = 4


def start_up(*args: str) -> float:
    start = time.perf_counter()
    subprocess.run([sys.executable, "-m", "qkzoo", *args], check=True, capture_output=True)
    return time.perf_counter() - start


def overhead() -> tuple[float, float]:
    """Return an epoch's seconds, and the share not spent in forward, backward and Adam."""
    spans: list[tuple[int, float]] = []  # (epoch, seconds)
    models: list[HNNQCn] = []
    step, forward = Adam.step, HNNQCn.forward

    def timed_step(self: Adam, closure):
        start = time.perf_counter()
        loss = step(self, closure)  # The closure holds the forward and backward passes.
        spans.append((models[-1].current_epoch, time.perf_counter() - start))
        return loss

    def timed_forward(self: HNNQCn, images):
        models[:] = [self]
        start = time.perf_counter()
        logits = forward(self, images)
        if self.trainer.validating:
            spans.append((self.current_epoch, time.perf_counter() - start))
        return logits

    ends: list[float] = []
    Adam.step, HNNQCn.forward = timed_step, timed_forward
    HNNQCn.on_train_epoch_start = HNNQCn.on_train_end = lambda _: ends.append(time.perf_counter())
    with tempfile.TemporaryDirectory() as folder:
        augment = "--data.augment.hflip true --data.augment.vflip true --data.augment.rotation 10"
        line = f"fit --config dermamnist/hnn-qc5 --trainer.max_epochs {EPOCHS} {augment}"
        if main([*line.split(), "--report", "false", "--out", folder]):
            sys.exit(1)
    warm = range(1, EPOCHS)  # The first epoch loads the kernels.
    whole = ends[EPOCHS] - ends[1]
    inside = sum(seconds for epoch, seconds in spans if epoch in warm)
    return whole / len(warm), 1 - inside / whole


if __name__ == "__main__":
    epoch, share = overhead()
    print("| Case | Measured | Target |\n| --- | ---: | ---: |")
    print(f"| All but the model, in a QC5 epoch of {epoch:.1f} s | {share:.1%} | under 15% |")
    for args in ("list", "--help"):
        seconds = statistics.median(start_up(args) for _ in range(5))
        print(f"| `qkzoo {args}` | {seconds:.2f} s | under 1 s |")
