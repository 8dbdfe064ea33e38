"""Fits a scikit-learn baseline into a run folder."""

import time
from pathlib import Path

import numpy as np
import torch
from lightning.pytorch.utilities import rank_zero_only

from qkzoo.analysis.scores import Scores
from qkzoo.baselines import Baseline
from qkzoo.datamodules import KFoldDataModule
from qkzoo.datamodules.batches import as_float
from qkzoo.datamodules.samples import Array
from qkzoo.experiments.folders import write_importances
from qkzoo.files import write_csv

_FLOOR = 1e-12  # A probability of 0 would make the loss infinite.


def fit_baseline(baseline: Baseline, data: KFoldDataModule, folder: Path) -> dict[str, Scores]:
    """Fit on the training part and score the others. A forest also writes ``importances.csv``."""
    samples, split = data.samples, data.split

    def features(rows: Array) -> Array:
        return as_float(torch.from_numpy(samples.inputs[rows].reshape(len(rows), -1))).numpy()

    def scores(rows: Array) -> Scores:
        probabilities = np.zeros((len(rows), data.num_classes))
        probabilities[:, pipeline.classes_] = pipeline.predict_proba(features(rows))
        logits = torch.from_numpy(probabilities).clamp(min=_FLOOR).log()
        return Scores(logits, torch.from_numpy(samples.labels[rows]).long(), torch.from_numpy(rows))

    start = time.perf_counter()
    pipeline = baseline.pipeline(data.seed, images=len(data.input_shape) > 1)
    pipeline.fit(features(split.train), samples.labels[split.train])
    seconds = round(time.perf_counter() - start, 4)
    if "n_jobs" in pipeline[-1].get_params():  # Threads would add the votes in any order.
        pipeline[-1].n_jobs = None
    rank_zero_only(write_csv)(folder / "history.csv", ["epoch", "seconds"], [[0, seconds]])
    importances = getattr(pipeline[-1], "feature_importances_", None)
    if importances is not None and baseline.components is None:
        write_importances(folder, importances.tolist(), samples.feature_names)
    return {"val": scores(split.val), "test": scores(split.test)}
