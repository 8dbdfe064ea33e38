"""Gathers run folders into one study."""

import os
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from qkzoo.analysis.metric_list import DEFAULT_METRIC
from qkzoo.analysis.rescoring import decided_alike
from qkzoo.analysis.results import Result
from qkzoo.analysis.study import WHOLE_INPUT, Description, Model, Study, slug, unique
from qkzoo.errors import InputError
from qkzoo.files import read_json
from qkzoo.runs import store

# Settings that differ between the jobs of one cross-validation.
_PER_JOB = {"fold", "root", "seed_everything", "default_root_dir", "enable_progress_bar", "logger"}
Describe = Callable[[Path, Model], Description]  # from the folder of a model's first fit


def read_study(
    folders: Sequence[Path],
    metric: str | None = None,
    describe: Describe = lambda folder, model: store.read_description(folder),
) -> Study:
    """Read the folders of fits, cross-validations and comparisons.

    Runs of one config, each with folds of its own, become one model. A model that has fewer
    folds than the others of its comparison is left out, with a note.
    """
    models: list[Model] = []
    notes: list[str] = []
    planned: dict[str, str] = {}  # the name of each model of a comparison, and its error if any
    homes: dict[Result, Path] = {}

    def read_fits(folder: Path) -> list[Result]:
        fits = {store.read_result(home): home for home in store.finished_fits(folder)}
        if len(folders) > 1 and any(fit.is_final for fit in fits):
            raise InputError(
                f"{folder} holds a final model, which has no test scores to compare; "
                "report on it alone"
            )
        if any("test" not in fit.metrics and not fit.is_final for fit in fits):
            raise InputError(f"{folder} has no test scores; name the folder of a fit or a cv")
        homes.update(fits)
        return sorted(fits, key=lambda fit: fit.position)

    for folder, name in zip(folders, _folder_names(folders), strict=True):
        if plan := read_json(folder / store.STUDY):
            metric = metric or plan["metric"]
            notes += plan["notes"]
            for entry in plan["models"]:
                home = folder / slug(entry["folder"])
                failure = home / store.FAILURE
                error = failure.read_text("utf-8").partition("\n")[0] if failure.exists() else ""
                planned[entry["name"]] = planned.get(entry["name"]) or error
                model = Model(entry["name"], read_fits(home), _roles(entry), entry["control"])
                _merge(models, model, by_name=True)
        elif fits := read_fits(folder):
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
            notes.append(left_out(model.name, planned[model.name]))
            models.remove(model)
    if all(model.is_control for model in models):
        raise InputError("there is nothing to report: " + "; ".join(notes))
    first = models[0].fits[0]
    total = first.data["folds"] * first.data["repeats"]
    if homes[first].name.startswith("fold-") and len(models[0].fits) < total:
        notes.append(f"Only {len(models[0].fits)} of the {total} folds are included")
    study = Study(models, metric or DEFAULT_METRIC, list(dict.fromkeys(notes)))
    described = [replace(m, description=describe(homes[m.fits[0]], m)) for m in models]
    return decided_alike(replace(study, models=described))


def left_out(name: str, error: str) -> str:
    """Return the note on a model that failed or, without an error, is unfinished."""
    return f"{name} is left out, as it {f'failed: {error}' if error else 'is unfinished'}"


def _roles(entry: dict[str, Any]) -> dict[str, str]:
    """In format 1, only a control's name said that it saw reduced features, and not its role."""
    reduced = re.compile(r"(logistic regression|RBF SVM), \d+ components")
    controls = entry["controls"].items()
    return {
        name if reduced.fullmatch(name) and role in WHOLE_INPUT else role: name
        for role, name in controls
    }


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
            raise InputError(
                f"two of the runs have a model named {new.name}, and they are not one config on "
                "different folds; name the models' own folders, or report on each alone"
            )
    models.append(replace(new, name=unique(new.name, [model.name for model in models])))


def _recipe(fit: Result) -> Any:
    def without_job(value: Any, section: str) -> Any:
        if not isinstance(value, dict) or section == "model":
            return value
        # An option that is null may be one that an earlier version did not have.
        kept = (key for key in value if key not in _PER_JOB and value[key] is not None)
        return {key: without_job(value[key], key) for key in kept}

    return without_job(fit.config, "")


def _folder_names(folders: Sequence[Path]) -> list[str]:
    """Name each folder by as little of its path as tells it from the others."""
    paths = [folder.resolve() for folder in folders]
    shared = Path(os.path.commonpath([path.parent for path in paths]))
    distinct = len({path.name for path in paths}) == len(paths)
    return [path.name if distinct else path.relative_to(shared).as_posix() for path in paths]
