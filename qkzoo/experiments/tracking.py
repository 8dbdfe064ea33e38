"""Logs one command to one Weights & Biases run, whatever its folds and stages."""

import csv
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from lightning.pytorch.loggers import WandbLogger

from qkzoo.config import Config
from qkzoo.experiments.folders import Results, is_first_rank, read_results
from qkzoo.files import write_text


@dataclass
class Tracker:
    """A W&B run that starts when it is first needed.

    Args:
        options: WandbLogger's arguments.
    """

    config: Config
    folder: Path
    options: dict[str, Any]

    @cached_property
    def run(self) -> Any:
        record = self.folder / "wandb_id.txt"  # so that --resume goes on in the same W&B run
        options = dict(self.options)
        if record.exists() and not options.get("version") and "WANDB_RUN_ID" not in os.environ:
            options["id"] = record.read_text()
        run = WandbLogger(**{**options, "config": self.config}).experiment
        write_text(record, run.id)
        return run

    def logger(self, folder: Path) -> WandbLogger:
        """Return the logger of one fit, whose keys start with its fold and stage."""
        logger = WandbLogger(
            experiment=self.run if is_first_rank() else None,
            prefix="/".join(folder.relative_to(self.folder).parts),
            log_model=self.options.get("log_model", False),
        )
        logger.LOGGER_JOIN_CHAR = "/"
        return logger

    def log_results(self) -> None:
        import wandb

        if (results := read_results(self.folder)) is None:  # Other jobs' folds are unfinished.
            return
        content: dict[str, Any] = dict(summary_keys(results))
        if (report := self.folder / "report.html").exists():
            content["report"] = wandb.Html(report.read_text(encoding="utf-8"), inject=False)
        folders = [self.folder / f"fold-{k}" for k in range(len(results.get("folds", [])))]
        self.run.log(content | _charts(folders or [self.folder], results.get("folds", [results])))


@contextmanager
def tracked(config: Config, folder: Path, project: str | None) -> Iterator[Tracker | None]:
    """Yield a tracker if there is a project or a WandbLogger, and at the end log the results."""
    loggers = config["trainer"]["logger"]
    specs = [
        {**spec.get("init_args", {}), **spec.get("dict_kwargs", {})}
        for spec in (loggers if isinstance(loggers, list) else [loggers])
        if isinstance(spec, dict) and spec["class_path"].endswith(".WandbLogger")
    ]
    if not specs and project is None:
        yield None
        return
    from wandb.errors import Error

    given = {key: value for spec in specs[:1] for key, value in spec.items() if value is not None}
    tracker = Tracker(config, folder, given | ({"project": project} if project else {}))
    exit_code = 1
    try:
        yield tracker
        if is_first_rank():
            tracker.log_results()
        exit_code = 0
    except Error as error:
        raise OSError(f"W&B: {error} Run `wandb login`, or set WANDB_MODE=offline") from error
    finally:
        if "run" in vars(tracker):
            tracker.run.finish(exit_code)


def summary_keys(results: Results, prefix: str = "") -> Iterator[tuple[str, float]]:
    """Yield a run's figures under their W&B keys, such as ``mean/val/auc_macro``."""
    for name, value in results.items():
        if name == "folds":
            for k, fold in enumerate(value):
                yield from summary_keys(fold, f"fold-{k}/")
        elif isinstance(value, dict) and name != "per_class":
            yield from summary_keys(value, f"{prefix}{name}/")
        elif isinstance(value, float):
            yield prefix + name, value


def _charts(folders: list[Path], folds: list[Results]) -> dict[str, Any]:
    """Chart each split's ROC curves and confusion matrix, pooling the folds."""
    import wandb
    from sklearn.metrics import roc_curve

    rows = []
    for folder in folders:
        with (folder / "predictions.csv").open(encoding="utf-8", newline="") as file:
            rows += list(csv.reader(file))[1:]
    charts = {}
    rates = np.linspace(0, 1, 101)
    for split, metrics in folds[0].items():
        names = list(metrics["per_class"])
        number = {cell: k for k, name in enumerate(names) for cell in (f"'{name}", name)}
        part = [row for row in rows if row[0] == split]
        labels, predicted = (np.array([number[row[at]] for row in part]) for at in (2, 3))
        probabilities = np.array([row[4:] for row in part], dtype=float)
        seen = np.unique(labels).tolist()
        charts[f"{split}/confusion_matrix"] = wandb.plot.confusion_matrix(
            y_true=labels.tolist(), preds=predicted.tolist(), class_names=names, title=split
        )
        if len(seen) > 1:
            curves = (roc_curve(labels == k, probabilities[:, k])[:2] for k in seen)
            charts[f"{split}/roc"] = wandb.plot.line_series(
                rates.tolist(),
                [np.interp(rates, *curve).tolist() for curve in curves],
                [names[k] for k in seen],
                f"ROC on {split}",
                "false positive rate",
            )
    return charts
