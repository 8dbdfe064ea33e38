"""``cross_validate`` and ``compare``, as a caller in Python has them."""

import os
import warnings
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from functools import partial
from pathlib import Path
from typing import Any

from qkzoo.api.data import GivenData, given_data
from qkzoo.api.estimator import Estimator
from qkzoo.api.models import as_options, is_recipe, model_name
from qkzoo.api.recipes import whole_recipe
from qkzoo.api.results import CrossValidationResult, StudyResult
from qkzoo.config import Config, Recipe
from qkzoo.datamodules import KFoldDataModule
from qkzoo.errors import InputError, as_python, python_wording
from qkzoo.experiments import crossval
from qkzoo.experiments.comparison import as_study, choose_metric, plan_comparison, run_comparison
from qkzoo.experiments.contenders import Entrant, read_entrants
from qkzoo.experiments.training import Settings
from qkzoo.runs.claims import with_drawn_seed
from qkzoo.runs.executors import START_METHOD, count_workers
from qkzoo.runs.preparation import Datasets
from qkzoo.runs.tracking import tracked


@python_wording()
def cross_validate(
    model: Any,
    X: Any = None,
    y: Any = None,
    groups: Any = None,
    *,
    data: KFoldDataModule | str | os.PathLike[str] | None = None,
    config: Mapping[str, Any] | None = None,
    executor: Executor | None = None,
    workers: int | None = None,
    out: str | os.PathLike[str] | None = None,
    resume: bool = False,
    progress: bool = True,
) -> CrossValidationResult:
    """Train and score one model on each fold, as ``qkzoo cv`` does.

    Args:
        model: A model's name or class, a recipe, a YAML file, a ``qkzoo.Estimator``, or any
            scikit-learn classifier or pipeline.
        X: (samples, features) numbers, as an array or a DataFrame; or an array of images.
        y: Each sample's class, as text or whole numbers.
        groups: Each sample's group, such as a patient. A group never parts between splits.
        data: A path or a DataModule, in place of X and y. With neither, a recipe uses its own.
        config: Any other options by their dotted keys, such as ``{"data.folds": 10}``.
        executor: Where to run the fits: any ``concurrent.futures.Executor``, or a Dask client.
        workers: Without one, the processes for a small model's fits. By default one a core on
            Linux, and elsewhere this process alone.
        out: A run folder to store the results in. Without it nothing is written.
        resume: Whether to continue the run in ``out``.
        progress: Whether to show a progress bar.
    """
    options = as_options(config)
    given = given_data(X, y, groups, data, options)
    settings = _settings(given, executor, workers, out, resume, progress)
    whole = with_drawn_seed(_read(model, given, options, {}).config, settings.folder)
    with tracked(whole, settings.folder, None, fold=whole["data"]["init_args"]["fold"]) as tracker:
        fits = crossval.cross_validate(whole, settings, tracker)
    return CrossValidationResult(fits, given.classes)


@python_wording()
def compare(
    models: Sequence[Any] | Mapping[str, Any],
    X: Any = None,
    y: Any = None,
    groups: Any = None,
    *,
    data: KFoldDataModule | str | os.PathLike[str] | None = None,
    controls: bool = False,
    metric: str | None = None,
    config: Mapping[str, Any] | None = None,
    executor: Executor | None = None,
    workers: int | None = None,
    out: str | os.PathLike[str] | None = None,
    resume: bool = False,
    progress: bool = True,
) -> StudyResult:
    """Train several models on the same folds, and test which is better, as ``qkzoo compare`` does.

    A model that fails is left out with a warning. The other arguments are ``cross_validate``'s.

    Args:
        models: A list of them, or a dict of them by the names to show.
        controls: Whether to add each model's twins, and simple baselines.
        metric: The one that decides the verdicts; by default ``auc_macro``.
        config: Options for every model. One like ``model.layers`` goes to those that have it.
        out: A folder for the results and their report. Without it nothing is written.
    """
    options = as_options(config)
    given = given_data(X, y, groups, data, options)
    settings = _settings(given, executor, workers, out, resume, progress)
    metric = choose_metric(metric, settings.folder)
    of_models = {key: key.split(".")[1] for key in options if key.startswith("model.")}

    def read(model: Any, base: Config, arguments: Sequence[str]) -> Recipe:
        own = {k: v for k, v in options.items() if k not in of_models or of_models[k] in arguments}
        return _read(model, given, own, base)

    entrants = [
        Entrant(name, not is_recipe(_unwrapped(model)), partial(read, model))
        for name, model in _named(models)
    ]
    plan = plan_comparison(read_entrants(entrants, of_models.values()), settings, controls)
    if plan.contenders[0].job_fold is not None:
        raise InputError("a verdict needs all folds; leave out --data.fold")
    run_comparison(plan, settings, metric)
    if failures := [each.failure for each in plan.contenders if each.failure]:
        if all(each.failure or each.is_control for each in plan.contenders):
            failures[0].throw()
        for each in plan.contenders:
            if each.failure:
                warnings.warn(as_python(f"{each.name} failed: {each.failure.line}"), stacklevel=3)
    study = partial(as_study, plan, settings, metric)
    result = StudyResult(study(exhibits=False), partial(study, exhibits=True))
    if settings.folder:
        result.report(settings.folder)
    return result


def _settings(
    given: GivenData, executor: Any, workers: int | None, out: Any, resume: bool, progress: bool
) -> Settings:
    if resume and out is None:
        raise InputError("--resume needs the run to continue; name it with --out")
    if executor is not None and not hasattr(executor, "submit"):
        raise InputError(f"executor must be an Executor or a Dask client, not {executor!r}")
    if workers is None and START_METHOD != "fork":  # A new process would run the caller's script.
        workers = 1
    return Settings(
        Datasets(given.arrays),
        None if out is None else Path(out).expanduser(),
        resume,
        executor=executor,
        workers=count_workers(workers),
        progress=progress,
    )


def _read(model: Any, given: GivenData, options: Config, base: Config) -> Recipe:
    own = model.options() if isinstance(model, Estimator) else {}
    return whole_recipe(_unwrapped(model), own, given, options, base)


def _unwrapped(model: Any) -> Any:
    return model.model if isinstance(model, Estimator) else model


def _named(models: Any) -> list[tuple[str, Any]]:
    if isinstance(models, Mapping):
        named = [(str(name), model) for name, model in models.items()]
    else:
        listed = models if isinstance(models, list | tuple) else [models] * (models is not None)
        named = [(model_name(_unwrapped(model)), model) for model in listed]
    if not named:
        raise InputError("which models? Give a list of names, recipes or scikit-learn classifiers")
    return named
