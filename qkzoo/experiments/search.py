"""Reads a W&B sweep file, and asks W&B's own search library for its trials."""

import json
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from qkzoo.config.documents import read_document
from qkzoo.errors import InputError

with warnings.catch_warnings():
    warnings.simplefilter("ignore")  # sweeps still uses names from pydantic 1.
    import sweeps

_DEFAULT_COUNT = 20  # of a random or Bayesian search, which would never end by itself
_ATTEMPTS = 20  # at finding a point that has not been tried


@dataclass(frozen=True)
class Trial:
    """One point of a sweep. It is pending until it has a value or an error."""

    parameters: dict[str, Any]
    value: float | None = None
    error: str | None = None
    outside_cause: bool = True  # of the error, such as a full disk; if so, it is tried again


@dataclass(frozen=True)
class SweepFile:
    content: dict[str, Any]

    @classmethod
    def read(cls, path: Path) -> Self:
        from jsonschema import ValidationError

        try:
            sweep = cls(read_document(path))
            sweeps.SweepConfig(sweep.content)
            command, metric = sweep.content["command"], sweep.metric
        except (ValidationError, KeyError, TypeError, AttributeError) as error:
            raise InputError(
                f"{path} is not a sweep file with a method, metric, command and parameters: {error}"
            ) from error
        if "cv" not in command or "${args_json}" not in command:
            raise InputError(f"the command in {path} must be cv with --config ${{args_json}}")
        if not metric.startswith("mean/val/"):
            raise InputError(
                f"the metric in {path} must be a validation mean, such as mean/val/auc_macro, "
                f"not {metric}"
            )
        for name, parameter in sweep.content["parameters"].items():
            if "parameters" in parameter:
                raise InputError(f"{name} in {path} is nested; use dotted keys, like model.depth")
        return sweep

    @property
    def metric(self) -> str:
        return str(self.content["metric"]["name"])

    @property
    def maximize(self) -> bool:
        return bool(self.content["metric"].get("goal") == "maximize")

    @property
    def count(self) -> int | None:
        """The file's own limit on trials."""
        endless = self.content["method"] != "grid"
        return self.content.get("run_cap") or (_DEFAULT_COUNT if endless else None)

    def arguments(self) -> list[str]:
        """Return what the file passes to ``cv``, without its W&B project and the trial's values."""
        command = [str(arg) for arg in self.content["command"]]
        args = command[command.index("cv") + 1 :]
        at = args.index("${args_json}")
        del args[at - 1 : at + 1]
        if "--wandb" in args:
            del args[args.index("--wandb") : args.index("--wandb") + 2]
        return [arg for arg in args if not arg.startswith("--wandb=")]

    def suggest(self, trials: Sequence[Trial]) -> Trial | None:
        """Return a point that has not been tried, or None if there is none."""
        runs = [
            sweeps.SweepRun(
                config={name: {"value": value} for name, value in trial.parameters.items()},
                state="failed" if trial.value is None else "finished",
                summaryMetrics={} if trial.value is None else {self.metric: trial.value},
            )
            for trial in trials
        ]
        for attempt in range(_ATTEMPTS):
            # The library draws from numpy's global generator, which every trial has just reseeded.
            np.random.seed([len(trials), attempt])  # noqa: NPY002
            # Bayesian search can insist on an old point; a random one then breaks the loop.
            stuck = attempt > 0 and self.content["method"] == "bayes"
            content = self.content | {"method": "random"} if stuck else self.content
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # A Gaussian process on a few points fits badly.
                run = sweeps.next_run(sweeps.SweepConfig(content), runs)
            if run is None:
                break
            values = {name: entry["value"] for name, entry in run.config.items()}
            parameters = json.loads(json.dumps(values, default=lambda number: number.item()))
            if all(parameters != trial.parameters for trial in trials):
                return Trial(parameters)
        return None
