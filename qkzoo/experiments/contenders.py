"""Turns the recipes of a comparison, and the overrides that they share, into configs."""

import re
from collections.abc import Sequence
from pathlib import Path

import yaml
from lightning.pytorch.utilities import rank_zero_only

from qkzoo.analysis.study import data_difference, unique
from qkzoo.config import Config, ConfigParser, instantiate
from qkzoo.configs import find_config
from qkzoo.datamodules import KFoldDataModule
from qkzoo.experiments.crossval import with_fold
from qkzoo.experiments.training import Job
from qkzoo.overrides import flatten

Override = tuple[str, ...]  # an option and its value

REPEATS = 3  # of rotating test folds, whose one pass leaves the corrected t-test weak
_FOLD_SETTINGS = ("folds", "repeats", "fold", "split_seed", "val_fraction", "replicas")

say = rank_zero_only(print)


def split_arguments(args: Sequence[str]) -> tuple[list[str], list[Override]]:
    """Tell the recipes from the overrides, each of which takes one value."""
    recipes: list[str] = []
    overrides: list[Override] = []
    rest = iter(args)
    for arg in rest:
        if not arg.startswith("-"):
            recipes.append(arg)
        elif "=" in arg:
            overrides.append(tuple(arg.split("=", 1)))
        elif (value := next(rest, None)) is None or value.startswith("--"):
            raise ValueError(f"{arg} is no switch, and has no value; see `qkzoo compare --help`")
        else:
            overrides.append((arg, value))
    return recipes, overrides


def read_configs(recipes: Sequence[str], overrides: Sequence[Override]) -> dict[str, Config]:
    """Return each recipe's config, by a name. A model's option goes to the models that have it."""
    parser = ConfigParser.create("compare")

    def read(recipe: str, chosen: Sequence[Override]) -> Config:
        option = "--model" if _is_class(recipe) else "--config"
        base = {"data": shared} if _is_class(recipe) and shared else None
        try:
            return parser.read([f"{option}={recipe}", *map("=".join, chosen)], base)[0]
        except ValueError as error:
            raise ValueError(f"{recipe}: {error}") from error

    shared = None  # the data of the first recipe, for models that are named by their class
    if leader := next((recipe for recipe in recipes if not _is_class(recipe)), None):
        shared = read(leader, [each for each in overrides if not _model_option(each)])["data"]
    configs: dict[str, Config] = {}
    skipped: dict[Override, list[str]] = {each: [] for each in overrides if _model_option(each)}
    for recipe in recipes:
        name = unique(_name(recipe), configs)
        config = read(recipe, [each for each in overrides if each not in skipped])
        known = config["model"].get("init_args", {})
        for override, names in skipped.items():
            if _model_option(override) not in known:
                names.append(name)
        if any(name not in names for names in skipped.values()):
            config = read(recipe, [o for o in overrides if name not in skipped.get(o, ())])
        configs[name] = config
    for (option, _), names in skipped.items():
        if len(names) == len(configs):
            raise ValueError(f"none of the models has the option {option}; see --model.help NAME")
        if names:
            say(f"{option} is left out for {', '.join(names)}, which has no such option.")
    return configs


def sets_repeats(recipes: Sequence[str], overrides: Sequence[Override]) -> bool:
    """Whether the number of repeats was chosen, in a file or on the command line."""
    files, keys = [("--config", recipe) for recipe in recipes if not _is_class(recipe)], []
    for option, value in [*files[:1], *overrides]:
        if option in ("-c", "--config"):
            text = value if value.lstrip().startswith("{") else find_config(value).read_bytes()
            keys += [key for key, _ in flatten(yaml.safe_load(text) or {})]
        elif option == "--data" and isinstance(section := yaml.safe_load(value), dict):
            keys += [key for key, _ in flatten(section, "data")]
        else:
            keys.append(option.lstrip("-"))
    return any(key.replace(".init_args", "") == "data.repeats" for key in keys)


def share_folds(configs: dict[str, Config], job: Job, repeats_chosen: bool) -> KFoldDataModule:
    """Give every config the first one's folds, refuse other data, and return one fold's data."""
    (leader, first), *others = configs.items()
    settings = first["data"]["init_args"]
    for name, config in others:
        own = config["data"]["init_args"]
        for key in (key for key in _FOLD_SETTINGS if key in own and key in settings):
            if own[key] != settings[key]:
                say(f"{name} takes data.{key} {settings[key]} from {leader}, not {own[key]}.")
                own[key] = settings[key]
    data = _first_fold(first, job)
    for name, config in others:
        theirs = _first_fold(config, job)
        if theirs.describe() != data.describe():
            raise ValueError(
                f"cannot compare {leader} with {name}: "
                f"{data_difference(first['data'], config['data'])}; use the same --data for all"
            )
    if data.test_design == "rotating" and not repeats_chosen:
        for config in configs.values():
            config["data"]["init_args"]["repeats"] = REPEATS
    instantiate(first)  # Refuses a fold that there is not.
    return data


def _first_fold(config: Config, job: Job) -> KFoldDataModule:
    config = with_fold(config, 0)
    return job.load({**config, "seed_everything": 0}, instantiate(config).data)


def _is_class(recipe: str) -> bool:
    """Whether it is a name such as Forest or mine.Mine, and no file."""
    return bool(re.fullmatch(r"(\w+\.)*[A-Z]\w*", recipe)) and not Path(recipe).is_file()


def _model_option(override: Override) -> str | None:
    match = re.match(r"--model\.(?:init_args\.)?(\w+)", override[0])
    return match[1] if match and match[1] not in ("class_path", "init_args") else None


def _name(recipe: str) -> str:
    """A recipe's own name, a file's stem, or the name of the run whose config it is."""
    path = Path(recipe)
    if not path.is_file():
        return recipe.removesuffix(".yaml")
    return path.resolve().parent.name if path.stem == "config" else path.stem
