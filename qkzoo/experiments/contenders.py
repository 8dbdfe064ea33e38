"""Puts the models of a comparison on an equal footing: the same options, data and folds."""

import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path

from qkzoo.analysis.data_options import SPLITTING
from qkzoo.analysis.study import data_difference, unique
from qkzoo.config import Config, Recipe, build, with_fold
from qkzoo.errors import InputError
from qkzoo.runs.preparation import Datasets

REPEATS = 3  # of rotating test folds, whose one pass leaves the corrected t-test weak

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Entrant:
    """A model as its user named it.

    Args:
        is_bare: Whether it is a class or an object, and so brings no data of its own.
        read: Returns its recipe. It takes the sections to start from, and the names of those
            ``model.*`` options to apply, out of the ones that were given for all models.
    """

    name: str
    is_bare: bool
    read: Callable[[Config, Sequence[str]], Recipe]


def name_of(recipe: str) -> str:
    """Return a recipe's own name, a file's stem, or the name of the run whose config it is."""
    path = Path(recipe)
    if not path.is_file():
        return recipe.removesuffix(".yaml")
    return path.resolve().parent.name if path.stem == "config" else path.stem


def read_entrants(entrants: Sequence[Entrant], model_options: Iterable[str]) -> dict[str, Recipe]:
    """Return each one's recipe, by a name. A model's option goes to the models that have it."""

    def read(entrant: Entrant, options: Sequence[str]) -> Recipe:
        try:
            return entrant.read(deepcopy(shared) if entrant.is_bare else {}, options)
        except InputError as error:
            raise InputError(f"{entrant.name}: {error}") from error

    shared: Config = {}  # what bare models take from the first recipe
    leader = next((read(each, ()) for each in entrants if not each.is_bare), None)
    if leader is not None:
        weights = {"class_weights": leader.config["loss"]["class_weights"]}
        shared = {"data": leader.config["data"], "loss": weights}
    recipes: dict[str, Recipe] = {}
    lacking: dict[str, list[str]] = {option: [] for option in model_options}
    for entrant in entrants:
        name, recipe = unique(entrant.name, recipes), read(entrant, ())
        own = [each for each in lacking if each in recipe.config["model"].get("init_args", {})]
        for option in lacking.keys() - own:
            lacking[option].append(name)
        recipe = read(entrant, own) if own else recipe
        inherited = leader.stated & {"data.repeats"} if leader and entrant.is_bare else frozenset()
        recipes[name] = Recipe(recipe.config, recipe.stated | inherited)
    for option, names in lacking.items():
        if len(names) == len(recipes):
            raise InputError(f"none of the models has the option --model.{option}")
        if names:
            _log.info(
                f"model.{option} is left out for {', '.join(names)}, which has no such option."
            )
    return recipes


def share_folds(recipes: Mapping[str, Recipe], datasets: Datasets) -> dict[str, Config]:
    """Give every config the first one's folds, and refuse other data."""
    configs = {name: deepcopy(recipe.config) for name, recipe in recipes.items()}
    (leader, first), *others = configs.items()
    settings = first["data"]["init_args"]
    for name, config in others:
        own = config["data"]["init_args"]
        for key in (key for key in SPLITTING if key in own and key in settings):
            if own[key] != settings[key]:
                _log.info(f"{name} takes data.{key} {settings[key]} from {leader}, not {own[key]}.")
                own[key] = settings[key]
    data, *theirs = (
        datasets.load(with_fold(c, 0) | {"seed_everything": 0}) for c in configs.values()
    )
    for (name, config), other in zip(others, theirs, strict=True):
        if data.record().conflicts_with(other.record(), same_split=True):
            raise InputError(
                f"cannot compare {leader} with {name}: "
                f"{data_difference(first['data'], config['data'])}; use the same --data for all"
            )
    if data.test_design == "rotating" and "data.repeats" not in recipes[leader].stated:
        for config in configs.values():
            config["data"]["init_args"]["repeats"] = REPEATS
    build(first, "data")  # Refuses a fold that there is not.
    return configs
