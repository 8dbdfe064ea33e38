"""Carries out a comparison's plan, and makes a study of its results."""

import logging
from collections.abc import Mapping
from contextlib import nullcontext
from pathlib import Path

from qkzoo.analysis.metric_list import DEFAULT_METRIC, check_metric
from qkzoo.analysis.study import Model, Study, slug
from qkzoo.config import Config, Recipe, with_fold
from qkzoo.errors import InputError
from qkzoo.experiments.contenders import share_folds
from qkzoo.experiments.decisions import share_decision
from qkzoo.experiments.description import describe_fit
from qkzoo.experiments.planning import Plan, make_plan
from qkzoo.experiments.training import Contender, Settings, train
from qkzoo.files import read_json, write_json, write_text
from qkzoo.runs import store
from qkzoo.runs.claims import holds_run, is_first_rank, locked, with_drawn_seed
from qkzoo.runs.gathering import left_out
from qkzoo.runs.tracking import logger_options, tracked

_log = logging.getLogger(__name__)


def plan_comparison(recipes: Mapping[str, Recipe], settings: Settings, controls: bool) -> Plan:
    """Put the recipes on the same folds, and add their controls if wanted."""
    configs: dict[str, Config] = {}
    drawn = None  # Seeds that are left to chance are all the same one.
    for name, config in share_folds(share_decision(recipes), settings.datasets).items():
        configs[name] = with_drawn_seed(
            config, settings.folder and settings.folder / slug(name), drawn
        )
        drawn = drawn if configs[name] is config else configs[name]["seed_everything"]
    return make_plan(configs, settings.datasets, controls)


def choose_metric(metric: str | None, folder: Path | None) -> str:
    """Return the one that is asked for, else that of the study which is resumed."""
    saved = read_json(folder / store.STUDY) if folder else {}
    check_metric(metric := metric or saved.get("metric", DEFAULT_METRIC))
    return metric


def run_comparison(plan: Plan, settings: Settings, metric: str) -> None:
    """Train every contender. A failure is recorded in its contender, and stops no other."""
    folder, is_one_of_many = settings.folder, plan.contenders[0].job_fold is not None
    if folder and is_first_rank():
        _check_folder(folder, plan, settings.resume or is_one_of_many)
    with locked(folder) if folder and not is_one_of_many else nullcontext():
        if folder and is_first_rank():
            _write_plan(folder, plan, metric, settings.resume or is_one_of_many)
        if folder and any(logger_options(c.config, settings.wandb) for c in plan.contenders):
            for each in plan.contenders:  # A process has one W&B run at a time.
                home = each.home(settings)
                with tracked(each.config, home, settings.wandb, each.folder, each.job_fold) as run:
                    train([each], settings, run)
        else:
            train(plan.contenders, settings)
        for each in plan.contenders:
            if each.columns_from is not None:
                each.failure = each.failure or each.columns_from.failure
            if each.failure:
                _log.info(f"{each.name} failed: {each.failure.line}")
                if folder and is_first_rank():
                    text = f"{each.failure.line}\n\n{each.failure.trace}"
                    write_text(folder / each.folder / store.FAILURE, text)


def as_study(plan: Plan, settings: Settings, metric: str, exhibits: bool) -> Study:
    """Return the study of the contenders that did not fail, which must all be finished.

    Args:
        exhibits: Whether to draw the figures that explain each model that was asked for.
    """

    def model(each: Contender) -> Model:
        home = each.home(settings)
        description = describe_fit(
            each.fits[0],
            home and home / "fold-0",
            exhibits and not each.is_control,
            each.maker.task(0).last_stage,
        )
        return Model(each.name, each.fits, each.controls, each.is_control, description)

    failures = [left_out(each.name, each.failure.line) for each in plan.contenders if each.failure]
    sound = [each for each in plan.contenders if not each.failure]
    return Study(list(map(model, sound)), metric, [*plan.notes, *failures])


def _check_folder(folder: Path, plan: Plan, resume: bool) -> None:
    """A comparison that is resumed may gain models, and nothing else."""
    resumed = holds_run(folder, None, resume)
    wanted = {each.name: each.folder for each in plan.contenders}
    for model in read_json(folder / store.STUDY).get("models", []):
        if wanted.get(model["name"]) != model["folder"] and (folder / model["folder"]).exists():
            raise InputError(
                f"cannot resume {folder}: it also compares {model['name']}; repeat its recipes "
                "and options, or choose another --out"
            )
    for each in plan.contenders:
        holds_run(folder / each.folder, with_fold(each.config, None), resumed)


def _write_plan(folder: Path, plan: Plan, metric: str, resume: bool) -> None:
    _check_folder(folder, plan, resume)  # Another command may have come before the lock.
    models = [
        {"name": c.name, "folder": c.folder, "control": c.is_control, "controls": c.controls}
        for c in plan.contenders
    ]
    write_json(folder / store.STUDY, {"metric": metric, "models": models, "notes": plan.notes})
    for each in plan.contenders:
        (folder / each.folder / store.FAILURE).unlink(missing_ok=True)
        if not each.failure:
            store.write_config(folder / each.folder, with_fold(each.config, None))
