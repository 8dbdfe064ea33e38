"""Writes an Estimator's checkpoint where a caller asks."""

from pathlib import Path

from qkzoo.api.fitting import TrainedModel
from qkzoo.checkpoint import read_checkpoint
from qkzoo.errors import InputError
from qkzoo.files import write_bytes
from qkzoo.references import Reference, map_text
from qkzoo.zoo.scikit import Predictor


def save_checkpoint(trained: TrainedModel, path: Path) -> None:
    """Refuse a checkpoint that could not be read again, or that would destroy another file."""
    if (file := trained.result.best) is not None:
        map_text(_require_importable, trained.config["model"])
    else:
        assert isinstance(trained.result.predictor, Predictor)
        file = trained.result.predictor.checkpoint_file()
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder; name a file, such as model.ckpt")
    if path.exists() and not _is_replaceable(path):
        raise FileExistsError(f"{path} exists and is no checkpoint; choose another name")
    write_bytes(path, file)


def _require_importable(text: str) -> str:
    if isinstance(text, Reference) and "#" in text:  # the digest of a lambda or a closure
        raise InputError(
            f"a checkpoint cannot name {text}; define it at the top of a module or notebook, "
            "or keep the Estimator with pickle"
        )
    return text


def _is_replaceable(path: Path) -> bool:
    if path.is_file() and not path.stat().st_size:  # such as a new temporary file
        return True
    try:
        read_checkpoint(path, trust=None)
    except (InputError, OSError):
        return False
    return True
