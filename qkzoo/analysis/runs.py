"""Reads finished fits from run folders, without torch or any code that a run names."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from qkzoo.analysis.roc import Array
from qkzoo.files import read_json, read_yaml

MODEL_FILE = "model.json"  # a trained model's size, and the exhibits that explain it
EXHIBITS = "explain"  # the folder of their figures


@dataclass(frozen=True)
class Size:
    """How large a trained model is. A scikit-learn baseline has none of these."""

    parameters: int | None = None
    qubits: int | None = None
    gates: int | None = None
    backbones: int | None = None  # HNN-QCn's n


@dataclass(frozen=True)
class StoredExhibit:
    title: str
    text: str
    svg: Path | None  # beside a PDF of the same name


@dataclass(frozen=True, eq=False)
class Predictions:
    index: Array  # (N,) rows of the dataset
    labels: Array  # (N,)
    probabilities: Array  # (N, classes)


@dataclass(frozen=True, eq=False)
class Fit:
    """One finished fit. Each file is read when it is first needed."""

    folder: Path

    @cached_property
    def config(self) -> dict[str, Any]:
        return read_yaml(self.folder / "config.yaml")

    @cached_property
    def results(self) -> dict[str, Any]:
        """Each split's metrics."""
        return read_json(self.folder / "metrics.json")

    @property
    def metrics(self) -> dict[str, Any]:
        """Those of the test part."""
        if not (metrics := self.results.get("test")):
            raise ValueError(f"{self.folder} has no test scores; name the folder of a fit or a cv")
        return dict(metrics)

    @property
    def validated(self) -> int:
        """The number of validation samples."""
        return int(self.results.get("val", {}).get("samples", 0))

    @cached_property
    def record(self) -> dict[str, Any]:
        """What the fit noted of its data."""
        return read_json(self.folder / "run.json")

    @property
    def data(self) -> dict[str, Any]:
        return dict(self.config["data"].get("init_args", {}))

    @property
    def position(self) -> tuple[int, int]:
        """The fold; and the seed, if that is all that tells repeated fits of one split apart."""
        fold = self.data.get("fold")
        return (-1, self.config["seed_everything"]) if fold is None else (fold, 0)

    @property
    def class_names(self) -> list[str]:
        return list(next(iter(self.results.values()))["per_class"])

    @cached_property
    def predictions(self) -> Predictions:
        """Those of the test part."""
        return self.read_predictions("test")

    def read_predictions(self, split: str) -> Predictions:
        table = pd.read_csv(
            self.folder / "predictions.csv",
            dtype={"label": str, "prediction": str},
            keep_default_na=False,
        )
        table = table[table["split"] == split].sort_values("index")
        # A name that a spreadsheet would take for a formula was written after an apostrophe.
        number = {mark + name: k for mark in ("'", "") for k, name in enumerate(self.class_names)}
        labels = table["label"].map(number).to_numpy(int)
        return Predictions(table["index"].to_numpy(), labels, table.iloc[:, 4:].to_numpy(float))

    @cached_property
    def history(self) -> pd.DataFrame:
        """A row for each epoch of every stage, with the stage's number."""
        stages = [self.folder / str(stage["name"]) for stage in self.config.get("stages") or []]
        files = (folder / "history.csv" for folder in stages or [self.folder])
        parts = [pd.read_csv(file).assign(stage=k) for k, file in enumerate(files) if file.exists()]
        empty = pd.DataFrame(columns=["seconds", "stage"])
        return pd.concat(parts, ignore_index=True) if parts else empty

    @property
    def last_stage(self) -> pd.DataFrame:
        return self.history[self.history["stage"] == self.history["stage"].max()]


@dataclass(frozen=True, eq=False)
class Model:
    """One row of a study: a config's fits, in the order of their folds."""

    name: str
    fits: Sequence[Fit]
    controls: dict[str, str] = field(default_factory=dict)  # each one's role, and its name
    is_control: bool = False

    @property
    def kind(self) -> str:
        return str(self.fits[0].config["model"]["class_path"]).rpartition(".")[2]

    @property
    def is_baseline(self) -> bool:
        """Whether it is fitted in one go, without epochs."""
        return "train_loss" not in self.fits[0].history and not self.size.parameters

    @cached_property
    def size(self) -> Size:
        """That of the first fold's model. Pruning may leave the others a little different."""
        return Size(**read_json(self.fits[0].folder / MODEL_FILE).get("size", {}))

    def exhibits(self) -> list[StoredExhibit]:
        """Return what explains the first fold's model."""
        folder = self.fits[0].folder
        files = {file.stem: file for file in (folder / EXHIBITS).glob("*.svg")}
        listed = read_json(folder / MODEL_FILE).get("exhibits", {})
        return [StoredExhibit(**each, svg=files.get(name)) for name, each in listed.items()]

    def scores(self, metric: str) -> Array:
        """Return each fold's test score, or NaN where it is undefined."""
        return np.array([fit.metrics[metric] for fit in self.fits], dtype=float)


def find_fits(folder: Path) -> list[Fit]:
    """Return the finished fits of a ``fit`` or ``cv`` folder."""
    found = [file.parent for file in folder.glob("fold-*/metrics.json")]
    if not found and not any(folder.glob("fold-*")) and (folder / "metrics.json").exists():
        found = [folder]
    return sorted(map(Fit, found), key=lambda fit: fit.position)
