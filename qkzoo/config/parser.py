"""LightningCLI's parser, which checks a config, fills in its defaults and builds its objects."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, NoReturn

from jsonargparse import Namespace
from jsonargparse.typing import NonNegativeInt
from lightning.pytorch import Trainer
from lightning.pytorch.cli import LightningArgumentParser, LRSchedulerTypeTuple
from sklearn.base import ClassifierMixin
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

import qkzoo.callbacks  # noqa: F401  Imported so that recipes can name them without a module.
from qkzoo.analysis.metric_list import DEFAULT_METRIC, MetricName
from qkzoo.baselines import Baseline
from qkzoo.config.keys import Config
from qkzoo.config.mistakes import advise, concise
from qkzoo.datamodules import KFoldDataModule
from qkzoo.errors import InputError
from qkzoo.references import with_references
from qkzoo.zoo import Classifier, Loss
from qkzoo.zoo.steps import Step

# In the order in which a config is written.
SECTIONS = (
    *("seed_everything", "model", "data", "loss", "optimizer", "lr_scheduler"),
    *("monitor", "patience", "operating_point", "trainer", "stages", "step", "rescore"),
)
BASES: dict[str, Sequence[type]] = {
    "model": (Classifier, Baseline),
    "data": (KFoldDataModule,),
    "optimizer": (Optimizer,),
    "lr_scheduler": (LRScheduler,),
    "step": (Step,),
}
_TRAINER_DEFAULTS = {
    "devices": 1,
    "max_epochs": 30,
    "logger": False,
    "num_sanity_val_steps": 0,
    "enable_model_summary": False,
}
_DATA_PATHS = ("root", "path", "groups")
_OPTIONS: dict[str, dict[str, Any]] = {
    "seed_everything": {
        "type": bool | NonNegativeInt,
        "default": 0,
        "help": "The seed of weights, shuffling and augmentation; true draws one.",
    },
    "monitor": {
        "type": MetricName,
        "default": DEFAULT_METRIC,
        "help": "The validation metric that picks the best epoch.",
    },
    "patience": {"type": int | None, "help": "Stop after this many epochs without a better one."},
    "operating_point": {
        "type": str | None,
        "help": "Choose the positive class's threshold on validation: youden, or a wanted share "
        "such as sensitivity=0.9 or specificity=0.95.",
    },
    "stages": {
        "type": list[Config] | None,
        "help": "Named overlays on this config, trained one after another. "
        "--stages.NAME.KEY sets an option of one.",
    },
    "step": {"type": Step | None, "help": "Within a stage: how it starts from the stage before."},
    "rescore": {
        "type": dict[str, Config] | None,
        "help": "Named sets of model options, such as shots or noise, to score the result under.",
    },
}


class ConfigParser(LightningArgumentParser):
    """Takes LightningCLI's sections and qkzoo's own."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**{"exit_on_error": False, **options})

    def add_section(self, name: str) -> None:
        if name == "model":
            self.add_subclass_arguments(
                (*BASES["model"], ClassifierMixin),
                "model",
                skip={"input_shape", "num_classes"},  # These come from the data.
                instantiate=False,
                required=True,
                fail_untyped=False,
            )
        elif name == "data":
            self.add_lightning_class_args(KFoldDataModule, "data", subclass_mode=True)
        elif name == "loss":
            self.add_class_arguments(Loss, "loss")
        elif name == "optimizer":
            self.add_optimizer_args((Optimizer,))
        elif name == "lr_scheduler":
            self.add_lr_scheduler_args(LRSchedulerTypeTuple)
        elif name == "trainer":
            self.add_lightning_class_args(Trainer, "trainer")
            self.set_defaults({f"trainer.{key}": v for key, v in _TRAINER_DEFAULTS.items()})
        else:
            self.add_argument(f"--{name}", **_OPTIONS[name])

    def error(self, message: str, ex: Exception | None = None) -> NoReturn:
        raise InputError(concise(message)) from ex

    @contextmanager
    def advising(self, otherwise: str = "") -> Iterator[None]:
        """Add the way out to an error of the parser's."""
        try:
            yield
        except ValueError as error:
            hint = advise(str(error), (action.dest for action in self._actions), BASES) or otherwise
            raise InputError(f"{error}; {hint}" if hint else str(error)) from error

    def as_config(self, parsed: Namespace, sections: Sequence[str] = SECTIONS) -> Config:
        return _as_config(self.as_json(parsed), sections)

    def as_json(self, parsed: Namespace) -> str:
        return str(self.dump(parsed, format="json", skip_unset=False))


def complete(config: Config) -> Config:
    """Check a config, and fill in its defaults."""
    if unknown := config.keys() - set(SECTIONS):
        with _parser(*SECTIONS).advising(f"a config's sections are {', '.join(SECTIONS)}"):
            raise InputError(f"Option '{min(unknown)}' is not accepted")
    whole: Config = {}
    for name in SECTIONS:
        with _parser(name).advising():
            whole |= _as_config(_completed_text(name, _text(name, config)), [name])
    return dict(with_references(whole, config))


def build(config: Config, section: str) -> Any:
    """Build a config's data, loss or step; or the trainer's arguments."""
    try:
        return _parser(section).instantiate(_parsed(section, config))[section]
    except ValueError as error:  # The parser passes on what a constructor makes of its options.
        is_refusal = any(isinstance(each, InputError) for each in (error, error.__cause__))
        # Lightning's own callbacks and loggers refuse their options with a plain ValueError.
        if not is_refusal and section != "trainer":
            raise
        raise InputError(concise(str(error))) from error


def _as_config(text: str, sections: Sequence[str]) -> Config:
    dumped = json.loads(text)
    config = {key: dumped.get(key) for key in sections}
    data = config.get("data", {}).get("init_args", {})
    for key in _DATA_PATHS:  # A checkpoint must find its data from any working folder.
        if isinstance(data.get(key), str):
            data[key] = str(Path(data[key]).expanduser().absolute())
    return config


def _parsed(section: str, config: Config) -> Namespace:
    return _parsed_text(section, _text(section, config)).clone()


def _text(section: str, config: Config) -> str:
    return json.dumps({section: config[section]} if section in config else {})


@lru_cache(256)
def _completed_text(section: str, text: str) -> str:
    return _parser(section).as_json(_parsed_text(section, text).clone())


@lru_cache(256)
def _parsed_text(section: str, text: str) -> Namespace:
    """Folds, stages and twins have most sections in common, which are parsed only once."""
    parsed: Namespace = _parser(section).parse_object(json.loads(text))
    return parsed


@cache
def _parser(*sections: str) -> ConfigParser:
    parser = ConfigParser()
    for name in sections:
        parser.add_section(name)
    return parser
