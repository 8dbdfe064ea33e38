"""Reads a command line into a recipe."""

import json
import warnings
from collections.abc import Sequence
from typing import Any, Self

from jsonargparse import Namespace

from qkzoo.commands.arguments import (
    as_options,
    expand,
    implied_data,
    in_order,
    readable_configs,
    stated_keys,
    take_options,
)
from qkzoo.config import Config, Recipe
from qkzoo.config.parser import SECTIONS, ConfigParser
from qkzoo.config.recipes import settle_stages


class CommandParser(ConfigParser):
    """Takes every section of a config. A command adds its own options to them."""

    @classmethod
    def create(cls, command: str = "", description: str | None = None) -> Self:
        parser = cls(prog=f"qkzoo {command}", description=description)
        parser.add_argument("-c", "--config", action="config", help="A YAML file or a recipe.")
        for name in SECTIONS:
            parser.add_section(name)
        return parser

    def read(self, args: Sequence[str], base: Config | None = None) -> tuple[Recipe, Namespace]:
        """Parse a command line on top of ``base``. Return its recipe, and everything parsed."""
        args = list(readable_configs(in_order(expand(args))))
        stated, overridden = stated_keys(args)
        # The parser would replace a model's whole mapping, or the whole list of stages.
        args, entries = take_options(args, r"model\.(?!dict_kwargs)\w+\..+")
        args, of_stages = take_options(args, r"stages\..+")
        start = Recipe().config | (base or {})  # As a default, Adam would pass on its defaults.
        if "data.path" in stated and "data" not in stated | start.keys():
            start |= implied_data(args)
        quiet = [arg for arg in args if not arg.startswith("--print_config")]
        config, parsed = self._parse(quiet, start)
        changed = Recipe(config).changed(entries).config["model"]["init_args"] if entries else {}
        mappings = {f"model.{name}": changed[name] for name in {k.split(".")[1] for k in entries}}
        stages = settle_stages(config["stages"], overridden, of_stages)
        if mappings or quiet != args:
            config, parsed = self._parse([*args, *as_options(mappings | {"stages": stages})], start)
        return Recipe(config | {"stages": stages}, frozenset(stated)), parsed

    def _parse(self, args: Sequence[str], start: Config) -> tuple[Config, Any]:
        with self.advising(f"see `{self.prog} --help`"), warnings.catch_warnings():
            # Arguments of the same name outlive a change of class, as in LightningCLI. That is
            # wanted: --data Arrays keeps the recipe's batch size. jsonargparse 5 will drop them.
            warnings.filterwarnings("ignore", r"(?s).*(Changing class_path|By default only one)")
            parsed = self.parse_args([f"--config={json.dumps(start)}", *args])
            return self.as_config(parsed), parsed
