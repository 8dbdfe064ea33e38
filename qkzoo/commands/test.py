"""Score a checkpoint on its data's test part."""

from collections.abc import Sequence

from qkzoo.commands.validate import score_split
from qkzoo.config import ConfigParser


def run(args: Sequence[str]) -> None:
    score_split("test", ConfigParser.create("test", __doc__), args)
