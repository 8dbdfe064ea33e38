"""``Estimator.fit`` beside a bare torch loop of the same steps.

    python benchmarks/estimator.py [CASE ...] [--seconds 3] [--wall]

The bare loop is handed its training and validation parts as ready float32 tensors. It builds the
same model, fits its preprocessing, and makes the same fused Adam. In each epoch it shuffles, and
for each batch calls the model, the cross-entropy, ``backward`` and ``step``. "With validation", it
also takes the loss of the validation part after each epoch. It has no other metric, keeps no best
epoch, checks nothing and makes no checkpoint. Both use the same seeds, and must end at the same
validation loss.

Times are the process's CPU time on one thread, or with ``--wall`` the clock's on all threads.
They are those of a process that has done the same fit before: imports, kernels and the parsing of
the config are behind it.
"""

import argparse
import math
import time
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import torch
from sklearn.datasets import load_breast_cancer, load_digits, load_iris, make_classification
from timing import side_by_side
from torch.nn.functional import cross_entropy

from qkzoo import Estimator, zoo
from qkzoo.api.data import given_data
from qkzoo.api.fitting import plan
from qkzoo.callbacks.seeding import derive_seed
from qkzoo.layers.preprocessing import fit_preprocessing

TARGET = 1.5
RATE = 0.01


def digits(copies: int = 1) -> tuple[np.ndarray, np.ndarray]:
    """8 x 8 images. Each copy has noise of its own."""
    images, labels = load_digits().images, load_digits().target
    noise = np.random.default_rng(0).random((copies * len(images), 8, 8))
    return (np.tile(images, (copies, 1, 1)) + noise) / 17, np.tile(labels, copies)


DATA = {
    "iris": partial(load_iris, return_X_y=True),
    "cancer": partial(load_breast_cancer, return_X_y=True),
    "table": partial(make_classification, 50_000, 30, n_informative=10, random_state=0),
    "digits": digits,
    "images": partial(digits, 10),
}


@dataclass
class Case:
    model: str
    data: str
    batch_size: int = 128
    epochs: int = 30
    arguments: dict[str, Any] = field(default_factory=dict)


CIRCUIT = {"components": 4, "layers": 3}
HYBRID = {"wires": 4, "layers": 2}
CASES = {
    "circuit-tiny": Case("QCNN", "iris", arguments=CIRCUIT),
    "circuit-small": Case("QCNN", "cancer", arguments=CIRCUIT),
    "circuit-small-32": Case("QCNN", "cancer", 32, arguments=CIRCUIT),
    "circuit-large": Case("QCNN", "table", epochs=5, arguments=CIRCUIT),
    "kan-tiny": Case("KANClassifier", "iris"),
    "kan-small": Case("KANClassifier", "cancer"),
    "kan-small-32": Case("KANClassifier", "cancer", 32),
    "kan-large": Case("KANClassifier", "table", epochs=5),
    "hybrid-small": Case("HQKAN", "cancer", arguments=HYBRID),
    "hybrid-large": Case("HQKAN", "table", epochs=5, arguments=HYBRID),
    "cnn-small": Case("CNN", "digits", epochs=10, arguments={"channels": [8, 16]}),
    "cnn-large": Case("CNN", "images", epochs=3, arguments={"channels": [8, 16]}),
}


def bare_fit(case: Case, train, val, classes: int, seed: int, validates: bool) -> float | None:
    """Return the last epoch's validation loss, if it validates."""
    (inputs, labels), loss = train, None
    torch.manual_seed(seed)
    model = getattr(zoo, case.model)(inputs.shape[1:], classes, **case.arguments)
    fit_preprocessing(model, lambda: inputs.split(256))
    optimizer = torch.optim.Adam(model.parameters(), RATE, fused=True)
    # As in qkzoo, a last batch of one sample joins the one before it.
    starts = list(range(case.batch_size, len(labels) - 1, case.batch_size))
    for epoch in range(case.epochs):
        torch.default_generator.manual_seed(derive_seed(seed, epoch, 0))
        order = torch.from_numpy(np.random.default_rng([seed, epoch, 0]).permutation(len(labels)))
        batches = (each.index_select(0, order).tensor_split(starts) for each in train)
        for x, y in zip(*batches, strict=True):
            optimizer.zero_grad()
            cross_entropy(model(x), y).backward()
            optimizer.step()
        if validates:
            model.eval()
            with torch.no_grad():
                logits = torch.cat([model(x) for x in val[0].split(case.batch_size)])
            loss = float(cross_entropy(logits, val[1]))
            model.train()
    return loss


def contenders(case: Case):
    """Return the Estimator's fit, the bare one, and a description of the work."""
    X, y = DATA[case.data]()
    config = {"data.batch_size": case.batch_size, "trainer.max_epochs": case.epochs}
    config |= {"optimizer.lr": RATE, "trainer.accelerator": "cpu", "data.min_batches": 1}
    estimator = Estimator(case.model, config, **case.arguments)
    data = plan(case.model, estimator.options(), given_data(X, y, None, None, {})).last_stage.data
    train, val = (
        tuple(torch.from_numpy(each[rows]) for each in (data.model_inputs, data.samples.labels))
        for rows in (data.split.train, data.split.val)
    )
    bare = partial(bare_fit, case, train, val, data.num_classes, data.seed)
    ours, theirs = estimator.fit(X, y).history_["val_loss"].iloc[-1], bare(validates=True)
    if not math.isclose(ours, theirs, rel_tol=1e-4):
        raise RuntimeError(f"the loops differ: their last validation losses are {ours}, {theirs}")
    shape, steps = " x ".join(f"{size:,}" for size in X.shape), len(data.train_dataloader())
    return partial(estimator.fit, X, y), bare, f"{shape} | {case.epochs} x {steps}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES))
    parser.add_argument("--seconds", type=float, default=3.0, help="for each contender and case")
    parser.add_argument("--wall", action="store_true")
    options = parser.parse_args()
    if not options.wall:
        torch.set_num_threads(1)
    clock = time.perf_counter if options.wall else time.process_time
    print(f"\nThe cost of Estimator.fit over a bare loop's; the target is under {TARGET}x\n")
    print("| Case | Data | Epochs x steps | Estimator, ms ", end="")
    print("| Bare with validation, ms | Ratio | Bare without, ms | Ratio |")
    print("| --- | --- | --- | ---: | ---: | ---: | ---: | ---: |")
    for name in options.cases:
        fit, bare, work = contenders(CASES[name])
        calls = fit, partial(bare, validates=True), partial(bare, validates=False)
        ours, *peers = side_by_side(*calls, seconds=options.seconds, clock=clock)
        cells = (
            f"{peer * 1e3:,.0f} | {ours / peer:.2f}x" + " (missed)" * (ours / peer >= TARGET)
            for peer in peers
        )
        print(f"| {name} | {work} | {ours * 1e3:,.0f} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
