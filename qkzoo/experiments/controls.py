"""The controls of a model: the twins that it declares, and baselines on the same features."""

import json
import math
from copy import deepcopy
from dataclasses import asdict
from typing import Any

from qkzoo.baselines import SVM, Baseline, Logistic, Majority
from qkzoo.config import Config, stage_configs
from qkzoo.datamodules import KFoldDataModule

# An SVM's time grows as samples squared times features. This much takes minutes a fold.
MAX_SVM_WORK = 2e11
_SVM_OVERHEAD = 100  # what a pair of samples costs beside its features, counted as features


def last_model(config: Config) -> dict[str, Any]:
    """Return the ``model`` section of what a config ends with."""
    model: dict[str, Any] = [config, *stage_configs(config).values()][-1]["model"]
    return model


def twin(config: Config, changes: dict[str, Any]) -> Config:
    """Change a model's arguments, in every stage that has them. Its training stays as it is."""
    changes, result = json.loads(json.dumps(changes)), deepcopy(config)
    stages = zip(result["stages"] or [], stage_configs(config).values(), strict=True)
    own = result["model"]["init_args"]
    own |= {key: value for key, value in changes.items() if key in own}
    unused = changes.keys() - own.keys()
    for overlay, stage in stages:
        for key in changes.keys() & stage["model"]["init_args"].keys():
            option = f"model.{key}"
            given = [name for name in overlay if f"{name}.".startswith(f"{option}.")]
            for name in given:
                del overlay[name]
            if given or "model" in overlay or key not in own:
                overlay[option] = changes[key]
            unused.discard(key)
    if unused:
        raise ValueError(f"twins() changes {min(unused)!r}, which is no argument of the model")
    return result


def baselines(components: int | None, data: KFoldDataModule) -> dict[str, Baseline | None]:
    """Return the baselines for a model's features, by role. One that would take hours is None."""
    features = min(components or math.inf, math.prod(data.input_shape))
    components = components if features < math.prod(data.input_shape) else None
    work = len(data.split.train) ** 2 * (features + _SVM_OVERHEAD)
    return {
        "logistic regression": Logistic(components=components),
        "RBF SVM": SVM(components=components) if work <= MAX_SVM_WORK else None,
        "majority class": Majority(),
    }


def baseline_config(baseline: Baseline, config: Config) -> Config:
    """Put a baseline in a model's place, on its data and with its seed."""
    kind = type(baseline)
    model = {"class_path": f"{kind.__module__}.{kind.__name__}", "init_args": asdict(baseline)}
    return {**deepcopy(config), "model": model, "stages": None, "step": None, "rescore": None}
