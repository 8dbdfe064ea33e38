"""Keeps ``data.positive`` and ``operating_point`` alike in a study, and true to a checkpoint."""

import logging
from collections.abc import Mapping
from dataclasses import replace

from qkzoo.analysis.decision import Decision
from qkzoo.analysis.operating_point import OperatingPoint
from qkzoo.checkpoint import Checkpoint
from qkzoo.config import Config, Recipe
from qkzoo.config.keys import flatten
from qkzoo.errors import InputError

_log = logging.getLogger(__name__)


def share_decision(recipes: Mapping[str, Recipe]) -> dict[str, Recipe]:
    """Give every model the first class of interest, and the first operating point, that any has."""
    shared = dict(recipes)
    for key in ("data.positive", "operating_point"):
        own = {name: _value(recipe.config, key) for name, recipe in recipes.items()}
        if (leader := next((name for name in own if own[name] is not None), None)) is None:
            continue
        for name, value in own.items():
            if value != own[leader]:
                _log.info(f"{name} takes {key} {own[leader]} from {leader}.")
            shared[name] = shared[name].changed({key: own[leader]})
    return shared


def with_options(checkpoint: Checkpoint, config: Config) -> Checkpoint:
    """Apply the two options of a command that uses a trained model, which chooses nothing anew."""
    known, asked = checkpoint.provenance, OperatingPoint.of_config(config)
    if asked not in (None, OperatingPoint.of_config(known.config)):
        raise InputError(
            "an operating point is chosen in training, and the checkpoint was not trained for "
            "this one; give --operating_point to `qkzoo fit`"
        )
    positive = config["data"]["init_args"]["positive"]
    positive = known.positive if positive is None else positive
    then, now = (Decision.named(known.class_names, name) for name in (known.positive, positive))
    threshold = known.threshold if asked else None
    if threshold is not None and then != now:
        raise InputError(
            "the checkpoint's threshold is for another class than --data.positive; leave that "
            "out, or drop the threshold with --operating_point null"
        )
    return replace(checkpoint, provenance=replace(known, positive=positive, threshold=threshold))


def _value(config: Config, key: str) -> object:
    """Return an option as the last stage has it, whose model is the one that is scored."""
    stages = config["stages"] or [{}]
    return (dict(flatten(config)) | dict(flatten(stages[-1]))).get(key)
