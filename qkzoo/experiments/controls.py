"""The controls of a model: the twins that it declares, and simple baselines."""

import json
import math
from collections.abc import Iterator, Mapping
from copy import deepcopy
from dataclasses import asdict, dataclass
from typing import Any

from qkzoo.analysis.results import Features
from qkzoo.analysis.study import LOGISTIC, RBF_SVM
from qkzoo.baselines import SVM, Baseline, Logistic, Majority
from qkzoo.config import Config, stage_configs
from qkzoo.datamodules import KFoldDataModule
from qkzoo.errors import InputError
from qkzoo.references import resolve, with_references
from qkzoo.zoo import Prune

# An SVM's time grows as samples squared times features. This much takes minutes a fold.
MAX_SVM_WORK = 2e11
_SVM_OVERHEAD = 100  # what a pair of samples costs beside its features, counted as features
_MOST_LANDMARKS = 2000
_MOST_KERNEL_VALUES = 2e8  # samples x landmarks, which must fit in memory


@dataclass(frozen=True)
class BaselineControl:
    role: str  # It says so if the features are reduced.
    baseline: Baseline
    reads_pruned_columns: bool = False  # Each fold of its model then tells which.
    is_weighted: bool = True  # by its model's class weights
    note: str = ""


def twin(config: Config, changes: dict[str, Any]) -> Config:
    """Change a model's arguments, in every stage that has them. Its training stays as it is."""
    changes, result = with_references(json.loads(json.dumps(changes)), changes), deepcopy(config)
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
        raise InputError(f"twins() changes {min(unused)!r}, which is no argument of the model")
    return result


def prunes(stages: Mapping[str, Config]) -> bool:
    """Whether training may leave a model with fewer of its inputs."""
    steps = (config["step"] for config in stages.values())
    return any(step and issubclass(resolve(step["class_path"]), Prune) for step in steps)


def baselines(features: Features, pruned: bool, data: KFoldDataModule) -> Iterator[BaselineControl]:
    """Yield those on the whole input, then those on the features that a model really uses."""
    width = math.prod(data.input_shape)
    yield from _linear_and_svm("", Features(), width, data)
    if pruned:
        yield from _linear_and_svm(", its pruned features", Features(), width, data, pruned)
    elif features.columns is not None:
        count = len(features.columns)
        yield from _linear_and_svm(f", {count} features", features, count, data)
    elif features.components is not None and features.components < width:
        count = features.components
        yield from _linear_and_svm(f", {count} components", features, count, data)
    yield BaselineControl("majority class", Majority(), is_weighted=False)


def _linear_and_svm(
    suffix: str, features: Features, width: int, data: KFoldDataModule, pruned: bool = False
) -> Iterator[BaselineControl]:
    samples, landmarks, note = len(data.split.train), None, ""
    if samples**2 * (width + _SVM_OVERHEAD) > MAX_SVM_WORK:
        most = _MOST_KERNEL_VALUES / len(data.samples.labels)
        landmarks = max(int(min(_MOST_LANDMARKS, most)), 100)
        note = (
            f"“{RBF_SVM}{suffix}” approximates its kernel from {landmarks:,} samples, as the exact "
            "one on this much data would take hours"
        )
    yield BaselineControl(LOGISTIC + suffix, Logistic(**asdict(features)), pruned)
    svm = SVM(**asdict(features), landmarks=landmarks)
    yield BaselineControl(RBF_SVM + suffix, svm, pruned, note=note)


def baseline_config(baseline: Baseline, config: Config) -> Config:
    """Put a baseline in a model's place, on its data and with its seed."""
    kind = type(baseline)
    model = {"class_path": f"{kind.__module__}.{kind.__name__}", "init_args": asdict(baseline)}
    return {**deepcopy(config), "model": model, "stages": None, "step": None, "rescore": None}
