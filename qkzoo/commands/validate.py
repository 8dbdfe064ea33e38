"""Score a checkpoint on its data's validation part."""

from collections.abc import Sequence

from qkzoo.commands.options import OUT, read_trained
from qkzoo.config import ConfigParser
from qkzoo.experiments.console import print_results
from qkzoo.experiments.evaluation import evaluate
from qkzoo.experiments.folders import choose_folder


def run(args: Sequence[str]) -> None:
    score_split("val", ConfigParser.create("validate", __doc__), args)


def score_split(split: str, parser: ConfigParser, args: Sequence[str]) -> None:
    parser.add_argument("--out", help=OUT)
    checkpoint, config, options = read_trained(parser, args)
    folder = choose_folder(options.out, config)
    print_results(evaluate(checkpoint, config, split, folder), folder)
