"""Score a checkpoint on its data's test part."""

from collections.abc import Sequence

from qkzoo.commands.parser import CommandParser
from qkzoo.commands.validate import score_split


def run(args: Sequence[str]) -> None:
    score_split("test", CommandParser.create("test", __doc__), args)
