"""Score a checkpoint on its data's validation part."""

from collections.abc import Sequence

from qkzoo.commands.console import print_results
from qkzoo.commands.options import OUT, choose_folder, read_trained
from qkzoo.commands.parser import CommandParser
from qkzoo.experiments.evaluation import evaluate
from qkzoo.runs.claims import is_first_rank


def run(args: Sequence[str]) -> None:
    score_split("val", CommandParser.create("validate", __doc__), args)


def score_split(split: str, parser: CommandParser, args: Sequence[str]) -> None:
    parser.add_argument("--out", help=OUT)
    checkpoint, config, options = read_trained(parser, args, needs_network=False)
    folder = choose_folder(options.out, config["model"]["class_path"])
    result = evaluate(checkpoint, config, split, folder)
    if is_first_rank():
        print_results([result], folder)
