"""Trains a model of the zoo with Lightning, and scores its best epoch."""

from collections.abc import Mapping
from copy import copy
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from lightning.pytorch import seed_everything

from qkzoo.analysis.metrics import compute_metrics
from qkzoo.analysis.results import Features, Result, SplitMetrics
from qkzoo.callbacks import EpochSeed, Recorder
from qkzoo.checkpoint import Checkpoint, deserialize, read_checkpoint, serialize, with_threshold
from qkzoo.config import Config, build
from qkzoo.datamodules import KFoldDataModule
from qkzoo.errors import InputError
from qkzoo.layers.variational import Twins
from qkzoo.runs.formula import with_formula
from qkzoo.runs.lean_loops import is_plain, use_lean_loops
from qkzoo.runs.learners.base import Learner, Setting
from qkzoo.runs.matching import is_training_data, leave_out_seen
from qkzoo.runs.task import Stage
from qkzoo.runs.trainers import (
    build_trainer,
    heed_sigterm,
    plain_lightning,
    require_batches,
    score,
)
from qkzoo.zoo import Classifier
from qkzoo.zoo.kan_steps import Conversion
from qkzoo.zoo.loading import build_model, load_weights, restore
from qkzoo.zoo.steps import Step


class NetworkLearner(Learner):
    def __init__(self, config: Config, data: KFoldDataModule) -> None:
        super().__init__(config, copy(data))  # A trainer attaches itself to its data.
        self.model = self._build()

    def features(self) -> Features:
        used, encoder = self.model.features_used(), self.data.table_encoder
        if used.columns is None or encoder is None:
            return used
        return replace(used, columns=sorted({encoder.sources[k] for k in used.columns}))

    def parameters(self) -> int:
        return sum(parameter.numel() for parameter in self.model.parameters())

    def twins(self) -> Twins:
        return self.model.twins()

    def missing_twins(self) -> list[str]:
        return self.model.missing_twins()

    @plain_lightning()
    def fit(self, setting: Setting) -> Result:
        self._inherit_encoder(setting)
        model, data, folder = self.model, self.data, setting.folder
        start = self._take_over(setting.previous) if setting.previous else None
        recorder = Recorder(folder, self.config["monitor"], self.config["patience"])
        trainer = build_trainer(
            self.config, folder, setting.title, [EpochSeed(data.seed), recorder], setting.logger
        )
        require_batches(trainer, ["val"] if self.operating_point else self.held_out_parts())
        resumed = self._go_on_from(setting)
        if resumed is None and is_plain(self.config, trainer, model, data):
            use_lean_loops(trainer)
        trainer.fit(model, datamodule=data, ckpt_path=resumed, weights_only=True)
        heed_sigterm(trainer)
        last = serialize(trainer.checkpoint()) if setting.keeps_optimizer and not folder else None
        if folder:
            best = (folder / "best.ckpt").read_bytes()
            load_weights(model, deserialize(best).state_dict)
        else:
            load_weights(model, recorder.best_weights)
            best = serialize(trainer.checkpoint(weights_only=True))
        # The best epoch's scores are no further point of its curves.
        trainer.loggers = [each for each in trainer.loggers if each is not setting.logger]
        scores = score(trainer, model, data, self.held_out_parts())
        if self.operating_point:  # The model still has the last epoch's threshold.
            best = with_threshold(best, self.decide(scores).threshold)
        rated = model.importances(data)
        importances = None if rated is None else rated.tolist()
        result = self.result(
            scores, importances, epochs=recorder.history, start=start, best=best, last=last
        )
        return with_formula(result, model, data)

    def _build(self) -> Classifier:
        seed_everything(self.data.seed, verbose=False)
        model = build_model(self.config["model"], self.data.input_shape, self.data.num_classes)
        model.provenance = replace(model.provenance, config=self.config)
        model.loss = build(self.config, "loss")
        model.operating_point = self.operating_point
        return model

    def _inherit_encoder(self, setting: Setting) -> None:
        """Weights fit only the features that they were trained on, so their encoder stays."""
        if paths := _starts(setting):
            if (checkpoint := read_checkpoint(paths[-1], None)).scikit_learn:
                raise InputError(
                    f"{paths[-1]} holds a scikit-learn model, which has no weights to go on from; "
                    "leave out --ckpt_path"
                )
            known = checkpoint.provenance
        elif setting.previous and setting.previous.best:
            known = deserialize(setting.previous.best).provenance
        else:
            return
        if known.encoder is not None or self.data.table_encoder is not None:
            self.data.use_encoder(known)
            self.model = self._build()

    def _take_over(self, previous: Result) -> dict[str, Any] | None:
        """Apply the stage's step. A conversion is scored as it stands, and lists its edges."""
        if previous.best is None:
            raise InputError("a baseline has no weights for a later stage; set --stages null")
        checkpoint = deserialize(previous.best)
        self._inherit_samples(checkpoint)
        before = restore(checkpoint, previous.config["model"])
        if not isinstance(step := build(self.config, "step") or Step(), Conversion):
            step.apply(before, self.model, self.data)
            return None
        edges = step.convert(before, self.model, self.data)
        self.model.prepare(self.data)
        scores = _score_unobserved(self.config, self.model, self.data)
        self.model.cpu().train()
        return {"scores": scores, "edges": list(map(asdict, edges))}

    def _go_on_from(self, setting: Setting) -> Path | None:
        """Load the weights to start with, and return their file if it has an optimiser too."""
        resumed = None
        for path in _starts(setting):
            checkpoint = read_checkpoint(path, None)
            self._inherit_samples(checkpoint)
            if checkpoint.resumable and not is_training_data(self.data, checkpoint.provenance):
                raise InputError(
                    f"{path} was trained on other data or another split, and cannot be resumed; "
                    "start a new run, from its best.ckpt if you want its weights"
                )
            load_weights(self.model, checkpoint.state_dict)
            resumed = path if checkpoint.resumable else None
        return resumed

    def _inherit_samples(self, checkpoint: Checkpoint) -> None:
        """Weights bring along what they were trained on, which no score may then include."""
        known = checkpoint.provenance
        if not checkpoint.resumable and not is_training_data(self.data, known):
            for part in self.held_out_parts():
                leave_out_seen(self.data, known, part)
        self.model.provenance = replace(self.model.provenance, seen=known.seen)


def _starts(setting: Setting) -> list[Path]:
    """Return the checkpoints whose weights a fit loads, in that order."""
    paths = [setting.start, setting.folder and setting.folder / "last.ckpt"]
    return [each for each in paths if each and (each.exists() or each is setting.start)]


@plain_lightning()
def rescore(stage: Stage, result: Result, models: Mapping[str, Config]) -> dict[str, SplitMetrics]:
    """Score a result's best checkpoint as each of some ``model`` sections."""
    if not models or result.best is None:
        return {}
    checkpoint, data = deserialize(result.best), copy(stage.data)
    scored = {part: each.index for part, each in result.predictions.items()}
    data.split = replace(data.split, **scored)
    data.use_encoder(checkpoint.provenance)
    return {
        name: _score_unobserved(stage.config, restore(checkpoint, section), data)
        for name, section in models.items()
    }


def _score_unobserved(config: Config, model: Classifier, data: KFoldDataModule) -> SplitMetrics:
    """Score on the run's devices, but unseen by its callbacks and loggers."""
    unobserved = {"callbacks": None, "logger": False, "profiler": None}
    trainer = build_trainer({"trainer": config["trainer"] | unobserved})
    parts = [part for part in ("val", "test") if len(getattr(data.split, part))]
    scores = score(trainer, model, data, parts)
    model.metrics = None
    names, decision = model.class_names, model.decision
    return {part: compute_metrics(s, names, decision).as_dict() for part, s in scores.items()}
