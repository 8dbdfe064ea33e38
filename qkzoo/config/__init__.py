"""Configs: the plain data that describes a run, as recipes and options give it."""

from qkzoo.config.keys import Config
from qkzoo.config.parser import build
from qkzoo.config.recipes import Recipe, stage_configs, with_fold

__all__ = ["Config", "Recipe", "build", "stage_configs", "with_fold"]
