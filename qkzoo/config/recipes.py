"""Recipes, and changes to them. A change is a merge of plain data, which the parser then checks."""

import inspect
import re
from collections.abc import Collection, Iterable, Mapping
from copy import deepcopy
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Self

from qkzoo.config.data_paths import data_class, data_options, is_data_path
from qkzoo.config.documents import read_document
from qkzoo.config.keys import Config, assign, flatten
from qkzoo.config.mistakes import find_class
from qkzoo.config.parser import BASES, complete
from qkzoo.errors import InputError
from qkzoo.zoo.optimization import ADAM


@dataclass(frozen=True)
class Recipe:
    """A config, and which of its keys somebody stated: filling in the defaults would hide that."""

    config: Config = field(default_factory=lambda: {"optimizer": deepcopy(ADAM)})
    stated: frozenset[str] = frozenset()

    @classmethod
    def read(cls, file: Path) -> "Recipe":
        """Return what a YAML file says, unchecked."""
        if not isinstance(content := read_document(file), dict):
            raise InputError(f"{file} holds no config; it needs sections such as model and data")
        return cls().changed(content)

    def changed(self, changes: Mapping[str, Any]) -> "Recipe":
        """Merge in some values, nested or by their dotted keys. Each holds for every stage."""
        flat = dict(flatten(dict(changes)))
        if is_data_path(flat.get("data")):
            flat |= data_options(flat["data"])
        elif isinstance(flat.get("data.path"), str) and "data" not in flat | self.config:
            flat["data"] = data_class(flat["data.path"])
        flat = dict(sorted(flat.items(), key=lambda item: item[0]))  # classes first
        of_stages = {key: flat.pop(key) for key in list(flat) if key.startswith("stages.")}
        config = deepcopy(self.config)
        for key, value in flat.items():
            assign(config, key, value, partial(self._carried, key))
        keys = {key.rstrip("+") for key in flat}
        config["stages"] = settle_stages(
            config.get("stages"), () if "stages" in keys else keys, of_stages
        )
        return Recipe(config, self.stated | keys | of_stages.keys())

    def completed(self) -> Self:
        """Check it, and fill in its defaults."""
        return type(self)(complete(self.config), self.stated)

    def _carried(self, section: str, new_class: str, arguments: Config) -> Config:
        """Stated arguments outlive a change of class, if the new class takes them."""
        if (kind := find_class(new_class, BASES[section])) is None:
            return {}
        parameters = inspect.signature(kind).parameters
        takes_all = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
        stated = {key.split(".")[1] for key in self.stated if key.startswith(f"{section}.")}
        taken = stated if takes_all else stated & parameters.keys()
        return {name: value for name, value in arguments.items() if name in taken}


def settle_stages(
    stages: Iterable[Config] | None, overridden: Collection[str], changes: Mapping[str, Any]
) -> list[Config] | None:
    """Return the stages' overlays by dotted keys, after later options have had their say.

    Args:
        overridden: Keys that were set for all stages, and so leave each overlay.
        changes: Values under keys like ``stages.NAME.optimizer.lr``, each for one stage.
    """
    if stages is not None and not all(isinstance(stage, dict) for stage in stages):
        raise InputError("stages must be a list of sections, each with a name")
    overlays = [_without(dict(flatten(stage)), overridden) for stage in stages or ()]
    named = {str(overlay.get("name")): overlay for overlay in overlays}
    for option, value in sorted(changes.items(), key=lambda item: item[0]):
        _, name, *path = option.split(".")
        if name not in named or not path:
            known = f"its stages are {', '.join(named)}" if named else "this recipe has none"
            raise InputError(f"--{option} must be stages.NAME.KEY, with a stage's name; {known}")
        for key, item in flatten({".".join(path): value}):
            # The arguments of a class that is replaced go with it.
            replaced = [old for old in named[name] if old.startswith(f"{key}.")]
            for old in replaced if named[name].get(key) != item else ():
                del named[name][old]
            named[name][key] = item
    return overlays if stages is not None else None


def stage_configs(config: Config) -> dict[str, Config]:
    """Return each stage's whole config, by its name."""
    base = {**config, "stages": None}
    recipe, stages = Recipe(base, frozenset(dict(flatten(base)))), {}
    for stage in config["stages"] or []:
        overlay = dict(stage)
        name = str(overlay.pop("name", ""))
        if not re.fullmatch(r"\w[\w-]*", name) or name in stages:
            raise InputError(f"each stage needs a name of its own, in one word, not {name!r}")
        try:
            stages[name] = recipe.changed(overlay).completed().config
        except InputError as error:
            cause = str(error).replace("did you mean --", f"did you mean --stages.{name}.")
            raise InputError(f"in stage {name}, {cause}") from error
    return stages


def with_fold(config: Config, fold: int | None) -> Config:
    config = deepcopy(config)
    config["data"]["init_args"]["fold"] = fold
    return config


def _without(overlay: Config, overridden: Collection[str]) -> Config:
    within = tuple(f"{key}." for key in overridden if "." in key)
    return {
        key: value
        for key, value in overlay.items()
        if key == "name" or not (key in overridden or key.startswith(within))
    }
