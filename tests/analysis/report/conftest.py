"""Run folders with made-up scores, which take no training."""

from pathlib import Path

import numpy as np
import pytest
import torch
import yaml

from qkzoo.analysis.metrics import compute_metrics
from qkzoo.analysis.results import DataRecord, Result
from qkzoo.analysis.scores import Scores
from qkzoo.files import write_csv, write_json, write_text
from qkzoo.runs.store import write_result


@pytest.fixture
def fake_fit():
    def write(folder, skill, fold=0, design="rotating", names="ab", data="digest", seed=0):
        folder, names, count = Path(folder), list(names), 120
        labels = torch.arange(count) % len(names)
        random = np.random.default_rng([fold or 0, seed, abs(int(skill * 1000))])
        logits = torch.from_numpy(random.normal(size=(count, len(names))))
        logits[range(count), labels] += skill
        index = torch.arange(count) + (0 if design == "shared" else count * fold)
        scores = Scores(logits, labels, index)
        parts = ("val", "test")
        metrics = dict.fromkeys(parts, compute_metrics(scores, names).as_dict())
        record = DataRecord(data, f"{data}{fold}", f"{fold}", train_samples=240, test_split=design)
        write_result(
            folder, Result({}, metrics, dict.fromkeys(parts, scores.predictions()), record)
        )
        options = {"folds": 4, "repeats": 1, "fold": fold, "path": f"{data}.npz"}
        config = {
            "seed_everything": seed,
            "model": {"class_path": "qkzoo.zoo.HNNQCn", "init_args": {"skill": skill}},
            "data": {"class_path": "qkzoo.datamodules.Arrays", "init_args": options},
        }
        write_text(folder / "config.yaml", yaml.safe_dump(config))
        size = {"parameters": int(100 * skill), "qubits": 4, "gates": 12, "backbones": int(skill)}
        write_json(folder / "model.json", {"size": size, "exhibits": {}})
        epochs = [[epoch, 1 / (1 + epoch), 0.8, 9 if epoch == 0 else 0.25] for epoch in range(3)]
        write_csv(
            folder / "history.csv", ["epoch", "train_loss", "val_auc_macro", "seconds"], epochs
        )
        return folder

    return write


@pytest.fixture
def fake_cv(fake_fit):
    def write(folder, skill, folds=range(4), **options):
        for fold in folds:
            fake_fit(Path(folder, f"fold-{fold}"), skill, fold, **options)
        return Path(folder)

    return write
