"""The run folder as a store of results: it writes them, and reads them back without torch."""

import io
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import yaml

from qkzoo.analysis.decision import Decision
from qkzoo.analysis.rescoring import with_every_metric
from qkzoo.analysis.results import (
    DataRecord,
    Features,
    Predictions,
    Result,
    class_names_of,
    prediction_columns,
)
from qkzoo.analysis.study import Description, RenderedExhibit, Size, slug
from qkzoo.files import (
    atomic,
    read_json,
    read_yaml,
    unmarked,
    write_bytes,
    write_columns,
    write_csv,
    write_json,
    write_records,
    write_text,
)
from qkzoo.references import without_references
from qkzoo.runs.formula_files import read_formula, write_formula
from qkzoo.runs.score_table import write_table

CONFIG = "config.yaml"
METRICS = "metrics.json"  # It is written last, so it marks a finished run.
STUDY = "study.json"  # a comparison's metric, and each model's folder and controls
FAILURE = "error.txt"  # why a model of a comparison did not finish
RUN_FILES = (CONFIG, "*.ckpt", "history.csv", "predictions.csv", METRICS, STUDY)
_START = "start.json"  # a stage's scores before training, and its refitted edges
_RESCORED = "rescored.json"  # the result's scores under each name of ``rescore``
_MODEL = "model.json"  # a trained model's size, and the exhibits that explain it
_EXHIBITS = "explain"  # the folder of their figures


def is_finished(folder: Path) -> bool:
    return (folder / METRICS).exists()


def read_metrics(folder: Path) -> dict[str, Any]:
    return read_json(folder / METRICS)


def read_config(folder: Path) -> dict[str, Any]:
    return read_yaml(folder / CONFIG)


def write_config(folder: Path, config: Mapping[str, Any]) -> None:
    text = yaml.safe_dump(without_references(config), sort_keys=False, allow_unicode=True)
    write_text(folder / CONFIG, text)


def has_format_1(folder: Path) -> bool:
    """Whether a ``cv`` was begun in format 1, whose configs lack an option that all now have."""
    configs = folder.glob(f"fold-*/{CONFIG}")
    return any(b"rename_classes:" not in file.read_bytes() for file in configs)


def finished_fits(folder: Path) -> list[Path]:
    """Return the folders of the finished fits of a ``fit`` or a ``cv``."""
    if any(folder.glob("fold-*")):
        return [file.parent for file in folder.glob(f"fold-*/{METRICS}")]
    return [folder] * is_finished(folder)


def write_result(folder: Path, result: Result) -> None:
    """Write a fit's files. With stages, each has a subfolder, and the last one's are the fit's."""
    for name, stage in result.stages.items():
        if not is_finished(folder / name):
            write_config(folder / name, stage.config)
            write_result(folder / name, stage)
    if result.stages:
        last = folder / list(result.stages)[-1]
        for file in last.glob("[!.]*"):
            if file.is_file() and file.name not in (CONFIG, METRICS):
                with atomic(folder / file.name) as scratch:
                    shutil.copyfile(file, scratch)
    else:
        _write_own_files(folder, result)
    if result.rescored:
        write_json(folder / _RESCORED, result.rescored)
    if result.stages or result.rescored:
        write_table(folder, result)
    write_json(folder / METRICS, result.metrics)


def read_result(folder: Path, weights: bool = False) -> Result:
    """Read a finished fit. Only with ``weights`` do its checkpoints come along."""
    config, metrics, noted = (
        read_config(folder),
        read_metrics(folder),
        read_json(folder / "run.json"),
    )
    if noted and "data_digest" not in noted:  # format 1
        noted["sampled_fingerprint"] = noted.pop("data_fingerprint", None)
    classes = class_names_of(metrics, noted.get("class_names", []))
    best, last = (
        file.read_bytes() if weights and file.exists() else None
        for file in (folder / "best.ckpt", folder / "last.ckpt")
    )
    importances, files = (_read_pairs(folder / name) for name in ("importances.csv", "files.csv"))
    stages = (str(stage["name"]) for stage in config.get("stages") or [])
    predictions = {
        split: replace(part, decision=Decision.of_metrics(metrics[split]))
        for split, part in (_read_predictions(folder, classes) if metrics else {}).items()
    }
    return Result(
        config,
        {split: with_every_metric(metrics[split], part) for split, part in predictions.items()},
        predictions,
        DataRecord(**{f.name: noted[f.name] for f in fields(DataRecord) if f.name in noted}),
        Features(**noted.get("features", {})),
        epochs=_read_epochs(folder / "history.csv"),
        importances={name: float(value) for name, value in importances} or None,
        files={int(row): file for row, file in files} or None,
        start=read_json(folder / _START) or None,
        formula=read_formula(folder),
        rescored=read_json(folder / _RESCORED),
        stages={n: read_result(folder / n) for n in stages if is_finished(folder / n)},
        best=best,
        last=last,
    )


def read_description(folder: Path) -> Description:
    def figure(name: str, kind: str) -> bytes:
        file = folder / _EXHIBITS / f"{name}.{kind}"
        return file.read_bytes() if Path(name).name == name and file.exists() else b""

    noted = read_json(folder / _MODEL)
    exhibits = {
        slug(name): RenderedExhibit(**each, svg=figure(name, "svg"), pdf=figure(name, "pdf"))
        for name, each in noted.get("exhibits", {}).items()
    }
    size = Size(**noted["size"]) if "size" in noted else None
    return Description(size, exhibits if "exhibits" in noted else None)


def write_description(folder: Path, description: Description) -> None:
    content: dict[str, Any] = {"size": asdict(description.size or Size())}
    if description.exhibits is not None:
        content["exhibits"] = {}
        for name, exhibit in description.exhibits.items():
            content["exhibits"][name] = {"title": exhibit.title, "text": exhibit.text}
            if exhibit.svg:
                write_bytes(folder / _EXHIBITS / f"{name}.svg", exhibit.svg)
                write_bytes(folder / _EXHIBITS / f"{name}.pdf", exhibit.pdf)
    write_json(folder / _MODEL, content)


def _write_own_files(folder: Path, result: Result) -> None:
    for name, checkpoint in (("best.ckpt", result.best), ("last.ckpt", result.last)):
        if checkpoint is not None:
            write_bytes(folder / name, checkpoint)
    if result.best and result.predictor:  # So a report knows that it has nothing to load.
        write_description(folder, Description(exhibits={}))
    if result.epochs:
        write_records(folder / "history.csv", result.epochs)
    if result.importances:
        rows = list(result.importances.items())
        write_csv(folder / "importances.csv", ["feature", "importance"], rows)
    if result.files:
        write_csv(folder / "files.csv", ["index", "file"], result.files.items())
    if result.formula:
        write_formula(folder, result.formula)
    if result.start:
        write_json(folder / _START, result.start)
        if result.start["edges"]:
            write_records(folder / "edges.csv", result.start["edges"])
    if result.record.sampled_fingerprint:
        noted = {**vars(result.record), "features": asdict(result.features)}
        write_json(folder / "run.json", noted)
    if result.predictions:  # A final model may have been trained on every sample.
        _write_predictions(folder, result)


def _write_predictions(folder: Path, result: Result) -> None:
    columns = prediction_columns(result.predictions, result.class_names)
    write_columns(folder / "predictions.csv", columns)
    np.save(logits := io.BytesIO(), np.concatenate([p.logits for p in result.predictions.values()]))
    write_bytes(folder / "logits.npy", logits.getbuffer())


def _read_predictions(folder: Path, classes: Sequence[str]) -> dict[str, Predictions]:
    exact = (folder / "logits.npy").exists()
    table = pd.read_csv(
        folder / "predictions.csv",
        usecols=range(3) if exact else None,
        dtype={"label": str, "prediction": str},
        keep_default_na=False,
    )
    if exact:
        logits = np.load(folder / "logits.npy")
    else:  # Format 1 kept only the probabilities.
        logits = np.log(table.iloc[:, 4:].to_numpy(float).clip(min=np.finfo(float).tiny))
    # A name that a spreadsheet would take for a formula was written after an apostrophe.
    number = {mark + name: k for mark in ("'", "") for k, name in enumerate(classes)}
    index, labels = table["index"].to_numpy(), table["label"].map(number).to_numpy(int)
    return {
        str(split): Predictions(index[rows], labels[rows], logits[rows])
        for split, rows in table.groupby("split", sort=False).indices.items()
    }


def _read_epochs(file: Path) -> list[dict[str, Any]]:
    if not file.exists():
        return []
    table = pd.read_csv(file, engine="pyarrow")  # which reads back the very same floats
    return list(table.astype(object).where(table.notna(), None).to_dict("records"))


def _read_pairs(file: Path) -> list[tuple[str, str]]:
    rows = pd.read_csv(file, dtype=str, keep_default_na=False).to_numpy() if file.exists() else []
    return [(unmarked(key), unmarked(value)) for key, value in rows]
