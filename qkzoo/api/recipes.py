"""Joins a caller's model, data and options into one whole recipe."""

from typing import Any

from qkzoo.api.data import GivenData
from qkzoo.api.models import as_options, read_model
from qkzoo.config import Config, Recipe
from qkzoo.errors import InputError


def whole_recipe(
    model: Any, own: Config, given: GivenData, options: Config, base: Config
) -> Recipe:
    """Return a model's checked recipe, with its defaults filled in.

    Args:
        own: The model's own options, which win over its recipe.
        options: The call's, which win over all.
        base: Sections for a recipe that lacks them.
    """
    recipe, inherited = read_model(model), frozenset(as_options(base))
    recipe = given.applied_to(Recipe(base | recipe.config, recipe.stated | inherited))
    if "data" not in (recipe := recipe.changed(own).changed(options)).config:
        raise InputError("which data? Give X and y, or a DataModule as data")
    return Recipe(recipe.completed().config, recipe.stated - (inherited - options.keys()))
