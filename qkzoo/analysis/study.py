"""Gathers run folders into one study: models whose fits pair up, fold by fold."""

import os
import re
from collections.abc import Container, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from qkzoo.analysis.runs import Fit, Model, find_fits
from qkzoo.files import read_json

STUDY_FILE = "study.json"  # a comparison's metric, and each model's folder and controls
FAILURE_FILE = "error.txt"  # why a model of a comparison did not finish
METRICS = {
    "auc_macro": "macro AUC",
    "auc_micro": "micro AUC",
    "accuracy": "accuracy",
    "balanced_accuracy": "balanced accuracy",
    "precision_macro": "macro precision",
    "f1_macro": "macro F1",
    "loss": "loss",
}
# Settings that differ between the jobs of one cross-validation.
_PER_JOB = {"fold", "root", "seed_everything", "default_root_dir", "enable_progress_bar", "logger"}


@dataclass(frozen=True)
class Study:
    """Models that were scored on the same folds of the same data."""

    models: Sequence[Model]
    metric: str = "auc_macro"
    notes: Sequence[str] = field(default_factory=list)  # what is missing, and why

    def __post_init__(self) -> None:
        check_metric(self.metric)
        for model in self.models[1:]:
            if reason := _mismatch(self.models[0], model):
                raise ValueError(
                    f"cannot pair {self.models[0].name} with {model.name}: {reason}; "
                    "train them together with `qkzoo compare`, or report on each alone"
                )

    @property
    def subjects(self) -> list[Model]:
        """The models that were asked for, as opposed to their controls."""
        return [model for model in self.models if not model.is_control]

    @property
    def fits(self) -> Sequence[Fit]:
        """One model's fits, which show the data and the folds of all."""
        return self.models[0].fits

    def controls(self, model: Model) -> dict[str, Model]:
        """Return a model's finished controls, by their role."""
        named = {each.name: each for each in self.models}
        return {role: named[name] for role, name in model.controls.items() if name in named}


def check_metric(metric: str) -> None:
    if metric not in METRICS:
        raise ValueError(f"--metric must be one of {', '.join(METRICS)}, not {metric}")


def read_study(folders: Sequence[Path], metric: str | None = None) -> Study:
    """Read the folders of fits, cross-validations and comparisons.

    Runs of one config, each with folds of its own, become one model. A model that has fewer
    folds than the others of its comparison is left out, with a note.
    """
    models: list[Model] = []
    notes: list[str] = []
    planned: dict[str, str] = {}  # the name of each model of a comparison, and its error if any
    for folder, name in zip(folders, _folder_names(folders), strict=True):
        if plan := read_json(folder / STUDY_FILE):
            metric = metric or plan["metric"]
            notes += plan["notes"]
            for entry in plan["models"]:
                home = folder / slug(entry["folder"])
                failure = home / FAILURE_FILE
                error = failure.read_text("utf-8").partition("\n")[0] if failure.exists() else ""
                planned[entry["name"]] = planned.get(entry["name"]) or error
                model = Model(entry["name"], find_fits(home), entry["controls"], entry["control"])
                _merge(models, model, by_name=True)
        elif fits := find_fits(folder):
            _merge(models, Model(name, fits))
        else:
            raise FileNotFoundError(
                f"{folder} holds no finished run; name the --out of a fit, cv or compare"
            )
    most = max(len(model.fits) for model in models)
    if not most:
        raise FileNotFoundError(f"no model in {folders[0]} has finished a fold; use --resume")
    for model in [each for each in models if each.name in planned]:
        if planned[model.name] or len(model.fits) < most:
            state = f"failed: {planned[model.name]}" if planned[model.name] else "is unfinished"
            notes.append(f"{model.name} is left out, as it {state}")
            models.remove(model)
    if all(model.is_control for model in models):
        raise ValueError("there is nothing to report: " + "; ".join(notes))
    first = models[0].fits[0]
    total = first.data["folds"] * first.data["repeats"]
    if first.folder.name.startswith("fold-") and len(models[0].fits) < total:
        notes.append(f"Only {len(models[0].fits)} of the {total} folds are included")
    return Study(models, metric or "auc_macro", list(dict.fromkeys(notes)))


def slug(name: str) -> str:
    """Turn a name into that of a file, on any system."""
    return re.sub(r"\W+", "-", name.lower()).strip("-")[:80].strip("-") or "model"


def unique(name: str, taken: Container[str], separator: str = " ") -> str:
    """Number a name that is taken."""
    count, result = 1, name
    while result in taken:
        count += 1
        result = f"{name}{separator}{count}"
    return result


def _merge(models: list[Model], new: Model, by_name: bool = False) -> None:
    """Add a model, or add its fits to the same model's other folds."""
    for k, old in enumerate(models):
        if by_name and old.name != new.name:
            continue
        positions = [fit.position for fit in (*old.fits, *new.fits)]
        same = not old.fits or not new.fits or _recipe(old.fits[0]) == _recipe(new.fits[0])
        one_kind = len({fold < 0 for fold, _ in positions}) <= 1
        if same and one_kind and len(set(positions)) == len(positions) and (by_name or old.fits):
            fits = sorted([*old.fits, *new.fits], key=lambda fit: fit.position)
            shared = os.path.commonprefix([old.name, new.name])  # noqa: RUF071  Names, not paths.
            name = old.name if by_name else re.sub(r"[\W_]*(fold|seed)?[\W_\d]*$", "", shared)
            models[k] = replace(old, name=name or new.kind, fits=fits)
            return
        if by_name:
            raise ValueError(
                f"two of the runs have a model named {new.name}, and they are not one config on "
                "different folds; name the models' own folders, or report on each alone"
            )
    models.append(replace(new, name=unique(new.name, [model.name for model in models])))


def _recipe(fit: Fit) -> Any:
    def without_job(value: Any, section: str) -> Any:
        if not isinstance(value, dict) or section == "model":
            return value
        return {key: without_job(item, key) for key, item in value.items() if key not in _PER_JOB}

    return without_job(fit.config, "")


def _folder_names(folders: Sequence[Path]) -> list[str]:
    """Name each folder by as little of its path as tells it from the others."""
    paths = [folder.resolve() for folder in folders]
    shared = Path(os.path.commonpath([path.parent for path in paths]))
    distinct = len({path.name for path in paths}) == len(paths)
    return [path.name if distinct else path.relative_to(shared).as_posix() for path in paths]


def _mismatch(first: Model, second: Model) -> str | None:
    if len(first.fits) != len(second.fits):
        return f"they have {len(first.fits)} and {len(second.fits)} finished folds"
    for one, other in zip(first.fits, second.fits, strict=True):
        prints = [fit.record.get("data_fingerprint") for fit in (one, other)]
        if None in prints:
            return f"{(other if prints[0] else one).folder} does not record its training data"
        if prints[0] != prints[1] or one.class_names != other.class_names:
            return data_difference(one.config["data"], other.config["data"])
    return None


def data_difference(first: dict[str, Any], second: dict[str, Any]) -> str:
    """Say why two ``data`` sections gave different samples or folds, as far as they show it."""
    kinds = [section["class_path"].rpartition(".")[2] for section in (first, second)]
    if kinds[0] != kinds[1]:
        return f"their data is {kinds[0]} and {kinds[1]}"
    one, other = first.get("init_args", {}), second.get("init_args", {})
    for key in one:
        if key not in ("batch_size", "min_batches", "augment") and one[key] != other.get(key):
            return f"their data.{key} is {one[key]} and {other.get(key)}"
    return "their data has the same settings, but not the same content"
