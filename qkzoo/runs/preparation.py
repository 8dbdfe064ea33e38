"""Turns a config into tasks: it reads the data once, and checks what it can before any training."""

import json
import logging
from collections.abc import Mapping
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from qkzoo.analysis.data_options import SERVING, WHICH_FOLD
from qkzoo.analysis.results import Result
from qkzoo.callbacks.seeding import derive_seed
from qkzoo.config import Config, build, stage_configs, with_fold
from qkzoo.datamodules import InMemory, KFoldDataModule, Samples
from qkzoo.datamodules.leak_notices import leak_notices
from qkzoo.errors import InputError
from qkzoo.runs import store
from qkzoo.runs.claims import mismatch
from qkzoo.runs.final import is_final
from qkzoo.runs.isolation import isolated
from qkzoo.runs.learners import is_network, learner_for
from qkzoo.runs.task import Stage, Task

_log = logging.getLogger(__name__)


class Datasets:
    """Gives each fit its data. All folds, stages and models share one reading of it.

    Args:
        arrays: The samples of the dataset ``InMemory``.
    """

    def __init__(self, arrays: Samples | None = None) -> None:
        self._arrays = arrays
        self._samples: dict[str, Samples] = {}
        self._leaks: dict[str, list[str]] = {}
        self._modules: dict[str, KFoldDataModule] = {}

    def load(self, config: Config, check: bool = True) -> KFoldDataModule:
        """Return a config's data with its split and its seed. ``check`` refuses empty parts."""
        if is_final(config) and config["data"]["init_args"]["fold"] is not None:
            raise InputError(
                "data.test_fraction 0 is for one final model, from `qkzoo fit` with no data.fold, "
                "but folds are scored on a test part; for those, set --data.test_fraction 0.2"
            )
        key = json.dumps(config["data"], sort_keys=True)
        if key not in self._modules:
            self._modules[key] = self._read(config)
        if check:
            parts = ("train",) if is_final(config) else ("train", "val", "test")
            self._modules[key].split.require(*parts)
        data = copy(self._modules[key])
        fold = 0 if data.fold is None else data.fold + 1
        data.seed = derive_seed(config["seed_everything"], fold)
        return data

    def _read(self, config: Config) -> KFoldDataModule:
        section = config["data"]
        options = section.get("init_args", {}) | dict.fromkeys((*SERVING, *WHICH_FOLD))
        key = json.dumps([section["class_path"], options], sort_keys=True)
        data: KFoldDataModule = build(config, "data")
        if key not in self._samples:
            reader = copy(data)  # Whatever it keeps while it reads need not travel with each task.
            if isinstance(reader, InMemory):
                reader.given = self._arrays
            self._samples[key] = reader.samples
            _log.info(reader.summary())
            self._leaks[key] = leak_notices(reader)
            for notice in self._leaks[key]:
                _log.info(notice)
        data.samples, data.leaks = self._samples[key], self._leaks[key]
        return data


@dataclass(frozen=True, eq=False)
class TaskMaker:
    """Makes the tasks of one config, which differ in their fold."""

    config: Config
    datasets: Datasets

    @cached_property
    def stages(self) -> dict[str, Config]:
        # What the result is rescored under is no part of a stage, so other recipes can reuse it.
        return stage_configs({**self.config, "rescore": None}) or {"": self.config}

    @property
    def last(self) -> Config:
        return list(self.stages.values())[-1]

    def task(self, fold: int | None, init_from: Path | None = None) -> Task:
        """Return one fold's task. ``init_from`` is a fit whose finished stages it may reuse."""
        configs = {name: with_fold(config, fold) for name, config in self.stages.items()}
        stages = {name: Stage(each, self.datasets.load(each)) for name, each in configs.items()}
        reused = _reusable(stages, init_from) if init_from else {}
        return Task(with_fold(self.config, fold), stages, self._rescored_models, reused)

    @cached_property
    def _rescored_models(self) -> dict[str, Config]:
        """The ``model`` section under each ``rescore`` name, once it is known to build."""
        if self.config["rescore"] and not is_network(self.last):
            raise InputError("a baseline has no checkpoint to rescore; set --rescore null")
        sections = {}
        for name, options in (self.config["rescore"] or {}).items():
            overlay = {"name": "rescore", **{f"model.{key}": v for key, v in options.items()}}
            try:
                config = stage_configs({**self.last, "stages": [overlay]})["rescore"]
                with isolated():
                    learner_for(config, self.datasets.load(with_fold(self.last, None), check=False))
            except InputError as error:
                raise InputError(
                    f"rescore.{name}: {error}; correct it, or set --rescore null"
                ) from error
            sections[name] = config["model"]
        return sections


def _reusable(stages: Mapping[str, Stage], other: Path) -> dict[str, Result]:
    """Return the leading stages that another run finished with the same config and data."""
    if "" in stages:
        raise InputError("--init_from reuses stages, and this recipe has none; leave it out")
    reused: dict[str, Result] = {}
    for name, stage in stages.items():
        reason: str | None = "it is not finished"
        if store.is_finished(other / name):
            result = store.read_result(other / name, weights=True)
            reason = mismatch(result, stage.config, stage.data)
        if not reason:
            reused[name] = result
        elif reused:
            break
        else:
            raise InputError(f"--init_from cannot reuse {other / name}: {reason}")
    return reused
