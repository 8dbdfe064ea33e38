"""The options that several subcommands share."""

import argparse
import secrets
import sys
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path

from jsonargparse import Namespace

from qkzoo.checkpoint import Checkpoint, read_checkpoint
from qkzoo.commands import add_trust
from qkzoo.config import Config, ConfigParser, instantiate
from qkzoo.datamodules import KFoldDataModule
from qkzoo.datamodules.download import no_downloads
from qkzoo.experiments.evaluation import inherited
from qkzoo.experiments.folders import choose_folder, read_config
from qkzoo.experiments.matching import match_data
from qkzoo.experiments.training import Job
from qkzoo.zoo import Classifier

OUT = "The run folder; by default a new one under runs/."


def read_training(parser: ConfigParser, args: Sequence[str]) -> tuple[Config, Namespace, Path, Job]:
    """Parse the command line of a run that trains."""
    parser.add_argument("--out", help=OUT)
    parser.add_argument("--resume", action="store_true", help="Continue the run in --out.")
    parser.add_argument("--init_from", help="A run whose finished stages to reuse.")
    parser.add_argument("--wandb", metavar="PROJECT", help="Log to this W&B project.")
    config, options = parser.read(args)
    folder = choose_folder(options.out, config, options.resume)
    if isinstance(config["seed_everything"], bool):  # The seed is drawn once, and then recorded.
        started = (folder / "config.yaml").exists()
        seed = read_config(folder).get("seed_everything") if started else secrets.randbits(32)
        config["seed_everything"] = seed
    job = Job(options.resume, options.init_from and Path(options.init_from), options.wandb)
    return config, options, folder, job


def read_trained(parser: ConfigParser, args: Sequence[str]) -> tuple[Checkpoint, Config, Namespace]:
    """Parse a command line on top of its checkpoint's config."""
    early = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    for each in (early, parser):
        each.add_argument("--ckpt_path", help="The checkpoint, such as RUN/best.ckpt.")
        add_trust(each)
    known = early.parse_known_args(args)[0]
    if known.ckpt_path is None:
        if any(arg == "-h" or arg.partition("=")[0].endswith("help") for arg in args):
            parser.read(args)
        raise ValueError("which checkpoint? Give --ckpt_path RUN/best.ckpt")
    checkpoint = read_checkpoint(known.ckpt_path, known.trust)
    return checkpoint, *parser.read(args, inherited(checkpoint))


def find_data(
    config: Config, model: Classifier, args: Sequence[str], required: bool = False
) -> KFoldDataModule | None:
    """Load a checkpoint's data. Unless it is required or named in ``args``, it may be missing."""
    required = required or any(arg.startswith("--data") for arg in args)
    try:
        with nullcontext() if required else no_downloads():
            data: KFoldDataModule = instantiate(config).data
            match_data(data, config, model, "val")
    except (OSError, ValueError) as error:
        if required:
            raise
        print(f"Going on without its data: {error}", file=sys.stderr)
        return None
    return data
