"""Logs one command to one Weights & Biases run, whatever its folds and stages."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from lightning.pytorch.loggers import WandbLogger

from qkzoo.analysis.roc import roc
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
        self.run.log(content | _charts(self.folder, results.get("mean", results)))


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


def _charts(folder: Path, splits: Iterable[str]) -> dict[str, Any]:
    """Chart each split's ROC curves and confusion matrix, pooling the folds."""
    import wandb

    from qkzoo.analysis.runs import find_fits

    fits, charts, rates = find_fits(folder), {}, np.linspace(0, 1, 101)
    for split in splits:
        names = fits[0].class_names
        parts = [fit.read_predictions(split) for fit in fits]
        labels = np.concatenate([part.labels for part in parts])
        probabilities = np.concatenate([part.probabilities for part in parts])
        predicted = probabilities.argmax(1)
        seen = np.unique(labels).tolist()
        charts[f"{split}/confusion_matrix"] = wandb.plot.confusion_matrix(
            y_true=labels.tolist(), preds=predicted.tolist(), class_names=names, title=split
        )
        if len(seen) > 1:
            curves = (roc(probabilities[:, k], labels == k) for k in seen)
            charts[f"{split}/roc"] = wandb.plot.line_series(
                rates.tolist(),
                [np.interp(rates, *curve).tolist() for curve in curves],
                [names[k] for k in seen],
                f"ROC on {split}",
                "false positive rate",
            )
    return charts
