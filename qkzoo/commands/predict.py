"""Classify new inputs with a checkpoint."""

from collections.abc import Sequence
from pathlib import Path

from lightning.pytorch.utilities import rank_zero_only

from qkzoo.commands.options import read_trained
from qkzoo.commands.parser import CommandParser
from qkzoo.experiments.evaluation import predict


def run(args: Sequence[str]) -> None:
    parser = CommandParser.create("predict", __doc__)
    parser.add_argument("--input", required=True, help="An image, a folder, or a data file.")
    parser.add_argument("--out", default="predictions.csv", help="The CSV file to write.")
    parser.add_argument("--id", help="A column of the table, to name its rows by in the output.")
    checkpoint, config, options = read_trained(parser, args, needs_network=False)
    source, out = Path(options.input).expanduser(), Path(options.out).expanduser()
    count = predict(checkpoint, config, source, out, options.id)
    rank_zero_only(print)(f"{count} predictions are in {out}")
