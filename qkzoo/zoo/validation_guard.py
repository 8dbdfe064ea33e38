"""Tells whether a simplified model still does as well on validation as the one it came from."""

from collections.abc import Iterator
from typing import Literal, Protocol

import torch
from torch import Tensor

from qkzoo.analysis.metrics import compute_metrics
from qkzoo.analysis.scores import Scores
from qkzoo.layers.preprocessing.squash import even_sample
from qkzoo.layers.probing import evaluating
from qkzoo.zoo.classifier import Classifier, TrainingData

TOLERANCE = 0.02
_REFIT_STEPS, _REFIT_RATE, _BATCH = 300, 5e-3, 256


class StageData(TrainingData, Protocol):
    """All that a step may know of its data: the training and validation parts, and never test."""

    def labelled_batches(
        self, part: Literal["train", "val"]
    ) -> Iterator[tuple[Tensor, Tensor]]: ...


def training_sample(data: StageData, input_shape: tuple[int, ...]) -> tuple[Tensor, Tensor]:
    """Return the inputs and labels of as much of the training part as fits memory."""
    batches = data.labelled_batches("train")
    rows = even_sample(torch.column_stack([x.flatten(1), y]) for x, y in batches)
    return rows[:, :-1].unflatten(1, input_shape), rows[:, -1].long()


class ValidationGuard:
    """Holds models to the balanced accuracy and the AUC of ``original``, less ``tolerance``."""

    def __init__(self, original: Classifier, data: StageData, tolerance: float) -> None:
        self.data = data
        self.least = [score - tolerance for score in self._validate(original)]

    def margin(self, model: Classifier) -> float:
        """Return how far the worse of the two scores is above its limit; below it is negative."""
        pairs = zip(self._validate(model), self.least, strict=True)
        return min(score - least for score, least in pairs)

    def refit(self, model: Classifier) -> None:
        """Train briefly on the training part, so that what remains makes up for what was cut."""
        inputs, labels = training_sample(self.data, model.input_shape)
        optimizer = torch.optim.Adam(model.parameters(), _REFIT_RATE)
        generator = torch.Generator().manual_seed(0)  # Every rank must come to the same model.
        for batch in torch.randint(len(labels), (_REFIT_STEPS, _BATCH), generator=generator):
            model.objective(inputs[batch], labels[batch]).backward()
            optimizer.step()
            optimizer.zero_grad()

    @torch.no_grad()
    def _validate(self, model: Classifier) -> list[float]:
        with evaluating(model):
            parts = [(model(x), y) for x, y in self.data.labelled_batches("val")]
            # Data that is too small for a validation part has only its training part to go by.
            parts = parts or [(model(x), y) for x, y in self.data.labelled_batches("train")]
        logits, labels = map(torch.cat, zip(*parts, strict=True))
        if not logits.isfinite().all():
            return [0.0, 0.0]
        scores = Scores(logits, labels, torch.arange(len(labels)))
        metrics = compute_metrics(scores, model.class_names)
        return [metrics.scalars["balanced_accuracy"] or 0.0, metrics.scalars["auc_macro"] or 0.0]
