"""The options that several subcommands share."""

import argparse
import logging
import os
import secrets
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

from jsonargparse import Namespace

from qkzoo.checkpoint import Checkpoint, read_checkpoint
from qkzoo.commands import add_trust
from qkzoo.commands.parser import CommandParser
from qkzoo.config import Config, build
from qkzoo.datamodules import KFoldDataModule
from qkzoo.datamodules.readers.download import no_downloads
from qkzoo.errors import InputError
from qkzoo.experiments.decisions import with_options
from qkzoo.experiments.evaluation import inherited
from qkzoo.experiments.training import Settings
from qkzoo.runs.claims import is_first_rank, with_drawn_seed
from qkzoo.runs.executors import connect, count_workers
from qkzoo.runs.matching import match_data
from qkzoo.zoo import Classifier

OUT = "The run folder; by default a new one under runs/."
REPORT = "Whether to write report.html, the tables and the figures."
_PARENT_FOLDER = "QKZOO_RUN_FOLDER"  # tells the ranks that Lightning starts which folder it is

_log = logging.getLogger(__name__)


def choose_folder(out: str | None, name: str, resume: bool = False) -> Path:
    """Return ``out``, or a new folder under ``runs/`` that is named after a model or command."""
    if out is not None:
        return Path(out).expanduser()
    if resume:
        raise InputError("--resume needs the run to continue; name it with --out")
    if not is_first_rank():
        if _PARENT_FOLDER not in os.environ:
            raise InputError("ranks that start together must share a run folder; give --out")
        return Path(os.environ[_PARENT_FOLDER])
    word = name.rpartition(".")[2].lower()
    folder = f"runs/{time.strftime('%Y%m%d-%H%M%S')}-{word}-{secrets.token_hex(2)}"
    os.environ[_PARENT_FOLDER] = folder
    return Path(folder)


def add_training_options(parser: argparse.ArgumentParser, several_fits: bool = True) -> None:
    add = parser.add_argument
    add("--out", help=OUT)
    add("--resume", action="store_true", help="Continue the run in --out.")
    add("--init_from", help="A run whose finished stages to reuse.")
    add("--wandb", metavar="PROJECT", help="Log to this W&B project.")
    if several_fits:
        add("--workers", type=int, help="Processes for small models' fits; by default one a core.")
        add("--cluster", metavar="ADDRESS", help="Run the fits on this Dask scheduler's workers.")


def read_settings(options: Any, name: str) -> Settings:
    """Return how to run the fits, from the options of ``add_training_options``."""
    return Settings(
        folder=choose_folder(options.out, name, options.resume),
        resume=options.resume,
        init_from=options.init_from and Path(options.init_from).expanduser(),
        wandb=options.wandb,
        workers=count_workers(getattr(options, "workers", 1)),
        fit_progress=True,
    )


@contextmanager
def on_cluster(settings: Settings, address: str | None) -> Iterator[Settings]:
    with closing(connect(address)) if address else nullcontext() as client:
        yield replace(settings, executor=client)


def read_training(parser: CommandParser, args: Sequence[str]) -> tuple[Config, Namespace, Settings]:
    """Parse the command line of a run that trains one model."""
    parser.add_argument("--report", type=bool, default=True, help=REPORT)
    recipe, options = parser.read(args)
    settings = read_settings(options, recipe.config["model"]["class_path"])
    return with_drawn_seed(recipe.config, settings.folder), options, settings


def read_trained(
    parser: CommandParser, args: Sequence[str], needs_network: bool = True
) -> tuple[Checkpoint, Config, Namespace]:
    """Parse a command line on top of its checkpoint's config."""
    early = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    for each in (early, parser):
        each.add_argument("--ckpt_path", help="The checkpoint, such as RUN/best.ckpt.")
        add_trust(each)
    known = early.parse_known_args(args)[0]
    if known.ckpt_path is None:
        if any(arg == "-h" or arg.partition("=")[0].endswith("help") for arg in args):
            parser.read(args)
        raise InputError("which checkpoint? Give --ckpt_path RUN/best.ckpt")
    checkpoint = read_checkpoint(known.ckpt_path, known.trust)
    if checkpoint.scikit_learn and needs_network:
        raise InputError(
            f"`{parser.prog}` is for the zoo's networks, and {known.ckpt_path} holds a "
            "scikit-learn model; use it with `qkzoo predict`, `qkzoo test` or qkzoo.load"
        )
    if checkpoint.scikit_learn and any(arg.startswith("--model") for arg in args):
        raise InputError("a fitted scikit-learn model cannot be changed; leave out --model options")
    recipe, options = parser.read(args, inherited(checkpoint))
    fitted = {"model": checkpoint.provenance.config["model"]} if checkpoint.scikit_learn else {}
    return with_options(checkpoint, recipe.config), recipe.config | fitted, options


def find_data(
    config: Config, model: Classifier, args: Sequence[str], required: bool = False
) -> KFoldDataModule | None:
    """Load a checkpoint's data. Unless it is required or named in ``args``, it may be missing."""
    required = required or any(arg.startswith("--data") for arg in args)
    try:
        with nullcontext() if required else no_downloads():
            data: KFoldDataModule = build(config, "data")
            match_data(data, config, model, "val")
    except (OSError, InputError) as error:
        if required:
            raise
        _log.info(f"Going on without its data: {error}")
        return None
    return data
