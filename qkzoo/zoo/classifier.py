"""The base of every model: it owns the loop, the loss, the optimiser and the metrics."""

import inspect
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, Protocol, Self, runtime_checkable

import pandas as pd
import torch
from lightning.pytorch import LightningModule
from lightning.pytorch.trainer.states import TrainerStatus
from lightning.pytorch.utilities.types import LRSchedulerTypeUnion, OptimizerLRScheduler
from torch import Tensor
from torch.optim.lr_scheduler import ReduceLROnPlateau

from qkzoo.analysis.decision import Decision
from qkzoo.analysis.metrics import Metrics, compute_metrics
from qkzoo.analysis.operating_point import OperatingPoint
from qkzoo.analysis.results import Features
from qkzoo.analysis.scores import Scores
from qkzoo.checkpoint import Provenance
from qkzoo.errors import InputError
from qkzoo.kan import KANLayer
from qkzoo.layers.preprocessing import fit_preprocessing
from qkzoo.layers.preprocessing.table import TableEncoder
from qkzoo.layers.variational import Controls, Twins
from qkzoo.quantum import QuantumLayer
from qkzoo.references import without_references
from qkzoo.zoo.loss import Loss
from qkzoo.zoo.optimization import ADAM, build_optimizer, build_schedule


@runtime_checkable
class TrainingData(Protocol):
    """All that a model may know of its data before training: nothing of validation or test."""

    def describe(self) -> dict[str, Any]: ...

    def class_counts(self) -> Tensor: ...

    def training_inputs(self) -> Iterator[Tensor]: ...


class Classifier(LightningModule):
    """A subclass builds its network and defines ``forward``: raw input to (B, classes) logits.

    A table's rows reach ``forward`` encoded: finite numbers in their columns' own units, and 0 or 1
    for categories and gaps. qkzoo's datasets serve them so. Any other caller gives raw rows or a
    DataFrame, and the call passes them through ``table_encoder`` first.

    Args:
        input_shape: One sample's shape: (C, H, W) for images, or (features,).
        num_classes: Two or more.

    Attributes:
        encodes: False if its caller gives it encoded rows, as qkzoo's own runs and commands do.
    """

    _controls: Controls | None = None  # of its circuit, where a model of the zoo has one
    class_weights: Tensor | None
    dtype: torch.dtype  # Lightning allows a string too, and never sets one

    def __init__(self, input_shape: Sequence[int], num_classes: int) -> None:
        super().__init__()
        if num_classes < 2:
            raise InputError(f"num_classes must be at least 2, not {num_classes}")
        self.save_hyperparameters(logger=False)
        self.input_shape = tuple(input_shape)
        self.num_classes = num_classes
        self.loss = Loss()
        self.operating_point: OperatingPoint | None = None  # Each validation chooses it anew.
        self.provenance = Provenance(
            config={"model": self._spec(), "optimizer": ADAM},
            input_shape=list(input_shape),
            class_names=[str(label) for label in range(num_classes)],
        )
        self.register_buffer("class_weights", None, persistent=False)
        self.scores: Scores | None = None  # of the last split that was evaluated
        self.metrics: Metrics | None = None
        self.train_loss: float | None = None  # the last epoch's mean
        # Where `log` keeps each latest value, if no logger or callback needs Lightning's log.
        self.plain_log: dict[str, Tensor] | None = None
        self._frozen: set[str] = set()
        self._losses: list[Tensor] = []
        self._outputs: list[Scores] = []
        self.encodes = True
        self._table_encoder: tuple[object, TableEncoder | None] = None, None  # after its state
        self.register_forward_pre_hook(_encode_first)

    @property
    def table_encoder(self) -> TableEncoder | None:
        """The encoder of the table that it was trained on, if it was trained on one."""
        if self._table_encoder[0] is not (state := self.provenance.encoder):
            self._table_encoder = state, TableEncoder.of(state)
        return self._table_encoder[1]

    def encode(self, inputs: Tensor | pd.DataFrame) -> Tensor:
        """Return what ``forward`` gets when the model is called with ``inputs``."""
        if not self.encodes or (encoder := self.table_encoder) is None or self._is_served():
            return inputs
        raw = torch.tensor(encoder.raw_rows(inputs)) if isinstance(inputs, pd.DataFrame) else inputs
        raw = raw.to(torch.promote_types(raw.dtype, torch.float32))
        return encoder(raw).to(self.device, self.dtype)

    @contextmanager
    def taking_encoded(self) -> Iterator[None]:
        """Call the model with a dataset's batches, which are encoded already."""
        before, self.encodes = self.encodes, False
        try:
            yield
        finally:
            self.encodes = before

    @property
    def class_names(self) -> list[str]:
        return self.provenance.class_names

    @property
    def decision(self) -> Decision:
        """The class of interest and its threshold. ``decision.predict`` turns logits to classes."""
        known = self.provenance
        return Decision.named(known.class_names, known.positive, known.threshold)

    def image_shape(self) -> tuple[int, int, int]:
        """Return (C, H, W), for a model that takes nothing but images."""
        if len(self.input_shape) != 3:
            raise InputError(
                f"{type(self).__name__} needs images (C, H, W), but a sample has shape "
                f"{self.input_shape}; choose image data or a model for vectors"
            )
        return self.input_shape

    def objective(self, inputs: Tensor, labels: Tensor) -> Tensor:
        """Return one batch's training loss. Override it to add a regulariser."""
        return self.loss(self._checked_logits(inputs), labels, self.class_weights)

    def twins(self) -> Twins:
        """Name this model's controls, each by the constructor arguments that it changes."""
        return {} if self._controls is None else self._controls.twins

    def missing_twins(self) -> list[str]:
        """Say which twins a study lacks for this model, and why: "has no ... twin, as ..."."""
        if self._controls is not None:
            return self._controls.missing
        if self.twins() or not any(isinstance(m, QuantumLayer | KANLayer) for m in self.modules()):
            return []
        return ["has no twin, as its class declares none in twins()"]

    def features_used(self) -> Features:
        """Say what the model reads of its input, so that its controls can be given the same."""
        return Features(components=getattr(self, "components", None))

    def importances(self, data: TrainingData) -> Tensor | None:
        """Rate each input feature of the trained model, if it can, for ``importances.csv``."""
        return None

    def freeze_part(self, name: str) -> None:
        """Train a submodule no further: neither its weights nor its running statistics."""
        if name not in dict(self.named_modules()):
            parts = [part for part, _ in self.named_children()]
            raise InputError(f"{type(self).__name__} has no part {name!r}; choose from {parts}")
        self.get_submodule(name).requires_grad_(False).eval()
        self._frozen.add(name)

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for name in self._frozen:
            self.get_submodule(name).eval()
        return self

    def prepare(self, data: TrainingData) -> None:
        """Take the names, the class weights and the fitted preprocessing from training data."""
        self.provenance = self.provenance.after_training_on(**data.describe())
        weights = self.loss.weights(data.class_counts())
        like = next(self.parameters())
        self.class_weights = None if weights is None else weights.to(like)
        with self.taking_encoded():
            fit_preprocessing(self, lambda: (x.to(like) for x in data.training_inputs()))

    def on_fit_start(self) -> None:
        data = self.trainer.datamodule  # type: ignore[attr-defined]
        if isinstance(data, TrainingData):
            self.prepare(data)

    def configure_optimizers(self) -> OptimizerLRScheduler:
        config = self.provenance.config
        optimizer = build_optimizer(config["optimizer"], self.parameters(), self.trainer)
        if not config.get("lr_scheduler"):
            return optimizer
        schedule = build_schedule(config["lr_scheduler"], optimizer, self.trainer)
        return {"optimizer": optimizer, "lr_scheduler": schedule}

    def training_step(self, batch: Sequence[Tensor], batch_idx: int) -> Tensor:
        loss = self.objective(batch[0], batch[1])
        self._losses.append(loss.detach())
        return loss

    def on_train_epoch_end(self) -> None:
        if not self._losses:  # A resumed run replays the end of its last epoch.
            return
        mean = torch.stack(self._losses).mean()
        self._losses.clear()
        self._require_finite(mean := self.trainer.strategy.reduce(mean), "the loss is")
        self.train_loss = float(mean)
        self.log("train_loss", self.train_loss)
        # Lightning steps these after the epoch's checkpoint, so a resumed run would miss a step.
        for schedule in self.trainer.lr_scheduler_configs:
            value = self.trainer.callback_metrics.get(schedule.monitor or "")
            if isinstance(schedule.scheduler, ReduceLROnPlateau) and value is not None:
                schedule.scheduler.step(float(value))

    def lr_scheduler_step(self, scheduler: LRSchedulerTypeUnion, metric: Any) -> None:
        if not isinstance(scheduler, ReduceLROnPlateau):
            scheduler.step()

    def validation_step(self, batch: Sequence[Tensor], batch_idx: int) -> None:
        inputs, labels, *index = batch
        if not index:  # A plain DataLoader gives no positions, so number its samples as they come.
            seen = sum(len(part.labels) for part in self._outputs)
            position = torch.arange(seen, seen + len(labels))
            index = [position * self.trainer.world_size + self.global_rank]
        self._outputs.append(Scores(self._checked_logits(inputs), labels, index[0]))

    test_step = validation_step

    def predict_step(self, batch: Sequence[Tensor], batch_idx: int) -> Tensor:
        self.validation_step(batch, batch_idx)
        return self._outputs[-1].logits.softmax(1)

    def on_validation_epoch_end(self) -> None:
        self._log_metrics("val")

    def on_test_epoch_end(self) -> None:
        self._log_metrics("test")

    def on_predict_epoch_end(self) -> None:
        self.gather_scores()

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        frozen = [name for name, weight in self.named_parameters() if not weight.requires_grad]
        checkpoint["qkzoo"] = without_references(self.provenance.entry() | {"frozen": frozen})
        if arguments := checkpoint.get(key := self.CHECKPOINT_HYPER_PARAMS_KEY):
            checkpoint[key] = without_references(arguments)

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        """For Lightning's own loading: a table's model is not whole without its encoder."""
        entry = {key: v for key, v in checkpoint.get("qkzoo", {}).items() if key != "format"}
        if entry.get("encoder") is not None and self.encodes:
            self.provenance = replace(Provenance(**entry), config=self.provenance.config)

    def gather_scores(self) -> Scores:
        """Collect every rank's outputs since the last call, each sample once."""
        self.scores = Scores.join(self._outputs)
        self._outputs.clear()
        if len(parts := [self.scores] * self.trainer.world_size) > 1:
            torch.distributed.all_gather_object(parts, parts[0])
            self.scores = Scores.join(parts)
        for loss in self._losses[-1:]:
            self._require_finite(loss, "the loss is")
        self._require_finite(self.scores.logits, "the model's outputs are")
        return self.scores

    def log(self, name: str, value: Any, *args: Any, **kwargs: Any) -> None:
        if self.plain_log is None:
            super().log(name, value, *args, **kwargs)
        else:
            self.plain_log[name] = torch.as_tensor(value)

    def _is_served(self) -> bool:
        """Whether a trainer is feeding it one of qkzoo's datasets."""
        if (trainer := self._trainer) is None or trainer.state.status != TrainerStatus.RUNNING:
            return False
        return isinstance(trainer.datamodule, TrainingData)  # type: ignore[attr-defined]

    def _checked_logits(self, inputs: Tensor) -> Tensor:
        logits: Tensor = self(inputs)
        if logits.shape != (wanted := (len(inputs), self.num_classes)):
            raise InputError(
                f"{type(self).__name__}.forward must return a logit for each of the "
                f"{self.num_classes} classes, in shape {wanted}, not {tuple(logits.shape)}"
            )
        return logits

    def _log_metrics(self, split: str) -> None:
        scores, is_epoch = self.gather_scores(), self.trainer.state.fn == "fit"
        if self.operating_point and split == "val":
            val = scores.predictions()
            chosen = self.operating_point.choose(val.labels, val.logits, self.decision.positive)
            self.provenance = replace(self.provenance, threshold=chosen.threshold)
        self.metrics = compute_metrics(scores, self.class_names, self.decision, quick=is_epoch)
        for name, value in self.metrics.scalars.items():
            if value is not None:
                self.log(f"{split}_{name}", value)

    def _require_finite(self, values: Tensor, subject: str) -> None:
        if not math.isfinite(values.abs().max()):  # The maximum is NaN if any value is.
            remedy = (
                f" in epoch {self.current_epoch}; lower --optimizer.lr or set "
                "--trainer.gradient_clip_val"
                if self.trainer.state.fn == "fit"
                else "; check the inputs for extreme values"
            )
            raise FloatingPointError(f"{subject} NaN or infinite{remedy}")

    def _spec(self) -> dict[str, Any]:
        """Describe this model as a config would, for one that is built in Python."""
        kind = type(self)
        parameters = inspect.signature(kind).parameters
        takes_all = any(p.kind is p.VAR_KEYWORD for p in parameters.values())
        init_args = {
            name: value
            for name, value in self.hparams.items()
            if (takes_all or name in parameters) and name not in ("input_shape", "num_classes")
        }
        return {"class_path": f"{kind.__module__}.{kind.__qualname__}", "init_args": init_args}


def _encode_first(model: Classifier, args: tuple[Any, ...]) -> tuple[Any, ...]:
    return (model.encode(args[0]), *args[1:]) if args else args
