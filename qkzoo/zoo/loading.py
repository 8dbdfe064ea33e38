"""Builds models from configs and from checkpoints."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from qkzoo.checkpoint import Checkpoint, read_checkpoint
from qkzoo.errors import InputError, python_wording
from qkzoo.references import resolve
from qkzoo.zoo.classifier import Classifier
from qkzoo.zoo.scikit import Predictor, ScikitModel


def build_model(spec: dict[str, Any], input_shape: Sequence[int], num_classes: int) -> Classifier:
    """Build the ``model`` section of a config, to take what a dataset's batches hold."""
    kind = resolve(spec["class_path"])
    if not (isinstance(kind, type) and issubclass(kind, Classifier)):
        raise InputError(f"{spec['class_path']} is not a subclass of qkzoo.zoo.Classifier")
    options = spec.get("init_args", {})
    model = kind(input_shape=tuple(input_shape), num_classes=num_classes, **options)
    model.encodes = False
    return model


def restore(checkpoint: Checkpoint, spec: dict[str, Any] | None = None) -> Classifier:
    """Build a checkpoint's model, or the one of ``spec``, with its weights and in eval mode.

    It takes a table's rows encoded, until ``encodes`` is set.
    """
    if checkpoint.scikit_learn:
        return ScikitModel.of(Predictor.of(checkpoint))
    provenance = checkpoint.provenance
    spec = spec or provenance.config["model"]
    if spec.get("init_args", {}).get("pretrained"):  # The checkpoint has the weights.
        spec = {**spec, "init_args": {**spec["init_args"], "pretrained": False}}
    model = build_model(spec, provenance.input_shape, len(provenance.class_names))
    model.provenance = provenance
    if provenance.precision in (64, "64", "64-true"):
        model.double()
    load_weights(model, checkpoint.state_dict)
    return model.eval()


def load_weights(model: Classifier, state_dict: dict[str, Any]) -> None:
    try:
        model.load_state_dict(state_dict)
    except RuntimeError as error:
        cause = " ".join(str(error).split()[5:20])
        raise InputError(
            f"the checkpoint's weights do not fit this {type(model).__name__} ({cause} ...); "
            "leave out the model options that change its shape"
        ) from error


@python_wording()
def load(path: str | Path, trust: Sequence[str] = ()) -> Classifier:
    """Return the model of a checkpoint, on the CPU and in eval mode.

    It maps raw input to logits. A table's model also takes a DataFrame of the table's columns.

    Args:
        path: A ``best.ckpt`` or ``last.ckpt``.
        trust: Modules of your own whose classes the checkpoint may name.
    """
    with torch.random.fork_rng(devices=[]):  # Building a model draws its first weights.
        model = restore(read_checkpoint(path, trust))
    model.encodes = True
    return model
