"""One module for each subcommand, whose ``run`` takes the rest of the command line."""

from argparse import ArgumentParser


def add_trust(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--trust",
        action="append",
        default=[],
        metavar="MODULE",
        help="A module of your own whose classes a checkpoint may name.",
    )
