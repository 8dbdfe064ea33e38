"""LightningCLI's parser: a recipe and overrides become a config, and a config becomes objects."""

import json
import re
import warnings
from collections.abc import Sequence
from copy import deepcopy
from functools import cache
from pathlib import Path
from typing import Any, NoReturn

from jsonargparse import Namespace
from jsonargparse.typing import NonNegativeInt
from lightning.pytorch import Trainer
from lightning.pytorch.cli import LightningArgumentParser, LRSchedulerTypeTuple
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

import qkzoo.callbacks  # noqa: F401  Imported so that recipes can name them without a module.
from qkzoo.analysis.metrics import MetricName
from qkzoo.baselines import Baseline
from qkzoo.datamodules import KFoldDataModule
from qkzoo.mistakes import advise, concise
from qkzoo.overrides import Config as Config
from qkzoo.overrides import (
    as_options,
    expand,
    in_order,
    split_entries,
    whole_mappings,
    yield_to_options,
)
from qkzoo.zoo import Classifier, Loss
from qkzoo.zoo.optimization import ADAM
from qkzoo.zoo.steps import Step

_TRAINER_DEFAULTS = {
    "devices": 1,
    "max_epochs": 30,
    "logger": False,
    "num_sanity_val_steps": 0,
    "enable_model_summary": False,
}
_DATA_PATHS = ("root", "path", "groups")
_BASES: dict[str, Sequence[type]] = {
    "model": (Classifier, Baseline),
    "data": (KFoldDataModule,),
    "optimizer": (Optimizer,),
    "lr_scheduler": (LRScheduler,),
}


class ConfigParser(LightningArgumentParser):
    """Takes LightningCLI's sections and qkzoo's own. A command adds its options to them."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**{"exit_on_error": False, **options})
        self.sections: list[str] = []

    @classmethod
    def create(cls, command: str = "", description: str | None = None) -> "ConfigParser":
        parser = cls(prog=f"qkzoo {command}", description=description)
        parser.add_argument("-c", "--config", action="config", help="A YAML file or a recipe.")
        parser.add_argument(
            "--seed_everything",
            type=bool | NonNegativeInt,
            default=0,
            help="The seed of weights, shuffling and augmentation; true draws one.",
        )
        parser.add_subclass_arguments(
            (Classifier, Baseline),
            "model",
            skip={"input_shape", "num_classes"},  # These come from the data.
            instantiate=False,
            required=True,
            fail_untyped=False,
        )
        parser.add_lightning_class_args(KFoldDataModule, "data", subclass_mode=True)
        parser.add_class_arguments(Loss, "loss")
        parser.add_optimizer_args((Optimizer,))
        parser.add_lr_scheduler_args(LRSchedulerTypeTuple)
        parser.add_argument(
            "--monitor",
            type=MetricName,
            default="auc_macro",
            help="The validation metric that picks the best epoch.",
        )
        parser.add_argument(
            "--patience",
            type=int | None,
            help="Stop after this many epochs without a better one.",
        )
        parser.add_lightning_class_args(Trainer, "trainer")
        parser.set_defaults({f"trainer.{key}": value for key, value in _TRAINER_DEFAULTS.items()})
        parser.add_argument(
            "--stages",
            type=list[Config] | None,
            help="Named overlays on this config, trained one after another.",
        )
        parser.add_argument(
            "--step",
            type=Step | None,
            help="Within a stage: how it starts from the stage before.",
        )
        parser.add_argument(
            "--rescore",
            type=dict[str, Config] | None,
            help="Named sets of model options, such as shots or noise, to score the result under.",
        )
        parser.sections = [key for key in parser.get_defaults().as_dict() if key != "config"]
        return parser

    def read(self, args: Sequence[str], base: Config | None = None) -> tuple[Config, Namespace]:
        """Parse a command line on top of ``base``. Return the config, and everything parsed."""
        args = in_order(expand(args))
        try:
            return self._read(args, base)
        except ValueError as error:
            hint = advise(str(error), (action.dest for action in self._actions), _BASES)
            raise ValueError(f"{error}; {hint or f'see `{self.prog} --help`'}") from error

    def error(self, message: str, ex: Exception | None = None) -> NoReturn:
        raise ValueError(concise(message)) from ex

    def _read(self, args: Sequence[str], base: Config | None) -> tuple[Config, Namespace]:
        # As a parser default, Adam would hand its own defaults on to any other optimiser.
        start = {"optimizer": ADAM, **(base or {})}
        args, entries = split_entries(args)
        if entries:
            model = self._read([a for a in args if "print_config" not in a], base)[0]["model"]
            args += whole_mappings(model.get("init_args", {}), entries)
        with warnings.catch_warnings():
            # Arguments of the same name outlive a change of class, as in LightningCLI. That is
            # wanted: --data Arrays keeps the recipe's batch size. jsonargparse 5 will drop them.
            warnings.filterwarnings("ignore", r"(?s).*(Changing class_path|By default only one)")
            parsed = self.parse_args([f"--config={json.dumps(start)}", *args])
        dumped = json.loads(self.dump(parsed, format="json", skip_unset=False))
        config = {key: dumped.get(key) for key in self.sections}
        data = config["data"].get("init_args", {})
        for key in _DATA_PATHS:  # A checkpoint must find its data from any working folder.
            if isinstance(data.get(key), str):
                data[key] = str(Path(data[key]).expanduser().absolute())
        if config["stages"]:
            config["stages"] = yield_to_options(config["stages"], args)
        return config, parsed


def instantiate(config: Config) -> Namespace:
    """Build a config's data, loss and the trainer's arguments. The model needs the data first."""
    parser = _parser()
    try:
        built: Namespace = parser.instantiate(parser.parse_object(deepcopy(config)))
    except ValueError as error:
        raise ValueError(concise(str(error))) from error
    return built


def stage_configs(config: Config) -> dict[str, Config]:
    """Return each stage's whole config, by its name."""
    stages = {}
    for stage in config["stages"] or []:
        overlay = dict(stage)
        name = str(overlay.pop("name", ""))
        if not re.fullmatch(r"\w[\w-]*", name) or name in stages:
            raise ValueError(f"each stage needs a name of its own, in one word, not {name!r}")
        stages[name] = _parser().read(as_options(overlay), {**config, "stages": None})[0]
    return stages


@cache
def _parser() -> ConfigParser:
    return ConfigParser.create()
