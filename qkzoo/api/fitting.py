"""Trains one model on all of a caller's samples, and predicts with it."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from qkzoo.analysis.results import Result
from qkzoo.api.data import GivenData
from qkzoo.api.recipes import whole_recipe
from qkzoo.callbacks.seeding import seed_torch
from qkzoo.checkpoint import deserialize
from qkzoo.config import Config
from qkzoo.datamodules import InMemory
from qkzoo.datamodules.batches import Batches, as_float
from qkzoo.datamodules.samples import Array
from qkzoo.errors import InputError
from qkzoo.layers.preprocessing.frames import Categories
from qkzoo.references import resolve
from qkzoo.runs.claims import with_drawn_seed
from qkzoo.runs.final import without_unused_validation
from qkzoo.runs.isolation import isolated
from qkzoo.runs.preparation import Datasets, TaskMaker
from qkzoo.runs.stages import run
from qkzoo.runs.task import Task
from qkzoo.zoo import Classifier
from qkzoo.zoo.loading import restore


@dataclass(frozen=True)
class TrainedModel:
    """
    Args:
        config: That of the last stage.
        module: The model of the result's checkpoint, unless it is a scikit-learn model.
    """

    result: Result
    config: Config
    input_shape: tuple[int, ...]
    module: Classifier | None

    def logits(self, inputs: Array, categories: Categories | None = None) -> Array:
        """Return the (samples, classes) logits of inputs that are laid out as a dataset's are."""
        if inputs.shape[1:] != self.input_shape:
            raise InputError(
                f"the model takes samples of shape {self.input_shape}, but X has {inputs.shape[1:]}"
            )
        rows = np.arange(len(inputs))
        with isolated(), torch.no_grad():
            if (module := self.module) is None:
                assert self.result.predictor is not None
                return self.result.predictor(inputs[rows], categories)  # a copy, for torch
            if (encoder := module.table_encoder) is not None and categories is not None:
                inputs = encoder.recoded(inputs, categories)
            batches = Batches(inputs, rows, rows, self.config["data"]["init_args"]["batch_size"])
            seed_torch(0, module.device)  # Finite shots give what `qkzoo predict` gives.
            parts = [
                module(b.inputs if encoder else as_float(b.inputs.to(module.device), module.dtype))
                for b in batches
            ]
        if not (logits := torch.cat(parts).cpu().double()).isfinite().all():
            raise FloatingPointError("the model's outputs are NaN or infinite; check X's values")
        return logits.numpy()


def plan(model: Any, options: Config, given: GivenData) -> Task:
    """Return the task of a final model, as ``qkzoo fit --data.test_fraction 0`` trains it."""
    final = {"rescore": None, "data.test_fraction": 0.0, "data.fold": None}
    recipe = whole_recipe(model, options, given, final, {})
    config = without_unused_validation(with_drawn_seed(recipe.config, None))
    if resolve(config["data"]["class_path"]) is not InMemory:
        raise InputError("an Estimator is fitted on X and y; leave out --data")
    return replace(TaskMaker(config, Datasets(given.arrays)).task(None), keeps_estimator=True)


def train(task: Task) -> TrainedModel:
    result, stage, module = run(task), task.last_stage, None
    if result.best is not None:
        with isolated():  # Building a model draws its first weights.
            module = restore(deserialize(result.best), stage.config["model"])
        module.encodes = True
    result = replace(result, stages=result.without_weights().stages)
    return TrainedModel(result, stage.config, stage.data.samples.inputs.shape[1:], module)
