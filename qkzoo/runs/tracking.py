"""Logs one command to one Weights & Biases run, whatever its folds and stages."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from lightning.pytorch.loggers import WandbLogger

from qkzoo.analysis.roc import class_rocs
from qkzoo.config import Config
from qkzoo.files import write_text
from qkzoo.references import without_references
from qkzoo.runs import store
from qkzoo.runs.claims import is_first_rank


@dataclass
class Tracker:
    """A W&B run that starts when it is first needed.

    Args:
        folder: The run folder.
        options: WandbLogger's arguments.
        model: Tells apart the runs of one command's several models or trials.
        fold: That of an array job. Each has a run of its own.
    """

    config: Config
    folder: Path
    options: dict[str, Any]
    model: str = ""
    fold: int | None = None

    def __post_init__(self) -> None:
        self._job = "" if self.fold is None else f"fold-{self.fold}"
        self._home = self.folder / self._job  # what this job fills
        self._record = self.folder / f"wandb_id{self._job and '-'}{self._job}.txt"
        # The id of a run that left nothing to go on from is not taken up again.
        begun = any(self._home.rglob("*.ckpt")) or any(self._home.rglob(store.METRICS))
        self._resumed = self._record.read_text() if begun and self._record.exists() else None

    @cached_property
    def run(self) -> Any:
        options = {key: v for key, v in self.options.items() if key not in ("id", "version")}
        asked = self.options.get("version") or self.options.get("id")
        asked = asked or os.environ.get("WANDB_RUN_ID")
        named = asked and "-".join(filter(None, [asked, self.model, self._job]))
        options["id"] = named or self._resumed or secrets.token_hex(6)
        run = WandbLogger(**{**options, "config": without_references(self.config)}).experiment
        write_text(self._record, run.id)
        return run

    def logger(self, prefix: str) -> WandbLogger:
        """Return the logger of one fit, whose keys start with its fold and stage."""
        logger = WandbLogger(
            experiment=self.run if is_first_rank() else None,
            prefix=prefix,
            log_model=self.options.get("log_model", False),
        )
        logger.LOGGER_JOIN_CHAR = "/"
        return logger

    def log_results(self) -> None:
        import wandb

        if self.options.get("log_model"):
            self._log_models()
        if not store.is_finished(self.folder):  # Other jobs' folds are unfinished.
            if store.is_finished(self._home):
                self.run.log(dict(summary_keys(store.read_metrics(self._home), f"{self._job}/")))
            return
        content: dict[str, Any] = dict(summary_keys(store.read_metrics(self.folder)))
        if (report := self.folder / "report.html").exists():
            content["report"] = wandb.Html(report.read_text(encoding="utf-8"), inject=False)
        self.run.log(content | _charts(self.folder))

    def _log_models(self) -> None:
        """Lightning logs only what its own ModelCheckpoint saves."""
        import wandb

        for fit in sorted(store.finished_fits(self._home)):
            if (fit / "best.ckpt").exists():
                name = "-".join(["model", self.run.id, *fit.relative_to(self.folder).parts])
                artifact = wandb.Artifact(name, type="model")
                artifact.add_file(str(fit / "best.ckpt"))
                self.run.log_artifact(artifact, aliases=["latest", "best"])


def logger_options(config: Config, project: str | None) -> dict[str, Any] | None:
    """Return WandbLogger's arguments, if there is a project or the config has such a logger."""
    loggers = config["trainer"]["logger"]
    specs = [
        {**spec.get("init_args", {}), **spec.get("dict_kwargs", {})}
        for spec in (loggers if isinstance(loggers, list) else [loggers])
        if isinstance(spec, dict) and spec["class_path"].endswith(".WandbLogger")
    ]
    if not specs and project is None:
        return None
    given = {key: value for spec in specs[:1] for key, value in spec.items() if value is not None}
    return given | ({"project": project} if project else {})


@contextmanager
def tracked(
    config: Config,
    folder: Path | None,
    project: str | None,
    model: str = "",
    fold: int | None = None,
) -> Iterator[Tracker | None]:
    """Yield a tracker if one is asked for, and at the end log the folder's results."""
    if folder is None or (options := logger_options(config, project)) is None:
        yield None
        return
    from wandb.errors import Error

    tracker = Tracker(config, folder, options, model, fold)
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


def summary_keys(results: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, float]]:
    """Yield a run's figures under their W&B keys, such as ``mean/val/auc_macro``."""
    for name, value in results.items():
        if name == "folds":
            for k, fold in enumerate(value):
                yield from summary_keys(fold, f"fold-{k}/")
        elif isinstance(value, dict) and name != "per_class":
            yield from summary_keys(value, f"{prefix}{name}/")
        elif isinstance(value, float):
            yield prefix + name, value


def _charts(folder: Path) -> dict[str, Any]:
    """Chart each split's ROC curves and confusion matrix, pooling the folds."""
    import wandb

    fits = [store.read_result(fit) for fit in store.finished_fits(folder)]
    names, charts, rates = fits[0].class_names, {}, np.linspace(0, 1, 101)
    for split in fits[0].predictions:
        labels = np.concatenate([fit.predictions[split].labels for fit in fits])
        logits = np.concatenate([fit.predictions[split].logits for fit in fits])
        predicted = np.concatenate([fit.predictions[split].predicted for fit in fits])
        charts[f"{split}/confusion_matrix"] = wandb.plot.confusion_matrix(
            y_true=labels.tolist(), preds=predicted.tolist(), class_names=names, title=split
        )
        every = zip(names, class_rocs(logits, labels, rates), strict=True)
        if curves := {name: curve.tolist() for name, curve in every if np.isfinite(curve).all()}:
            charts[f"{split}/roc"] = wandb.plot.line_series(
                rates.tolist(),
                list(curves.values()),
                list(curves),
                f"ROC on {split}",
                "false positive rate",
            )
    return charts
