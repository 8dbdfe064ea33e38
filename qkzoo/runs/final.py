"""A final model: one that is trained without a test part, to be handed over after a study."""

from copy import deepcopy

from qkzoo.config import Config
from qkzoo.datamodules import KFoldDataModule
from qkzoo.runs.learners import is_network


def is_final(config: Config) -> bool:
    return bool(config["data"]["init_args"]["test_fraction"] == 0)


def without_unused_validation(config: Config) -> Config:
    """A final scikit-learn model has no best epoch to choose, so it trains on every sample.

    The config says so, since a checkpoint finds its split again from that. Only an operating point
    still needs validation samples.
    """
    if not is_final(config) or config["stages"] or config["operating_point"] or is_network(config):
        return config
    config = deepcopy(config)
    config["data"]["init_args"]["val_fraction"] = 0.0
    return config


def describe_split(data: KFoldDataModule) -> str:
    """Say in a line what a final model's samples are used for."""
    text = f"A final model, with no test part: {len(data.split.train):,} samples train it"
    if len(data.split.val):
        text += f", and {len(data.split.val):,} are held out for validation"
    if "test" in data.samples.splits:
        text += ". The data's own test split is trained on too"
    return f"{text}."
