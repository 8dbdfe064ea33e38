"""Stores what a report shows of a trained model, so that no later report has to load it."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

import torch

from qkzoo.analysis.runs import EXHIBITS, MODEL_FILE
from qkzoo.analysis.size import measure_size
from qkzoo.checkpoint import Checkpoint, read_checkpoint
from qkzoo.config import ConfigParser, instantiate
from qkzoo.datamodules import KFoldDataModule
from qkzoo.datamodules.download import no_downloads
from qkzoo.experiments.evaluation import inherited
from qkzoo.experiments.training import Job
from qkzoo.files import write_bytes, write_json
from qkzoo.zoo import HNNQCn
from qkzoo.zoo.loading import restore


def write_description(
    folder: Path, exhibits: bool, trust: Sequence[str] | None, job: Job | None
) -> None:
    """Write the size of a fit's best model and, if wanted, the quick exhibits of ``explain``."""
    checkpoint = read_checkpoint(folder / "best.ckpt", trust)
    model = restore(checkpoint)
    inputs = torch.full((2, *model.input_shape), 0.5).to(model.dtype)
    size = measure_size(model, inputs)
    if isinstance(model, HNNQCn):
        size = replace(size, backbones=model.backbones.count)
    description = {"size": asdict(size)}
    write_json(folder / MODEL_FILE, description)
    if exhibits:
        from qkzoo.analysis.figures import render
        from qkzoo.experiments.explain import explain

        drawn = explain(model, _data(checkpoint, job or Job()), quick=True)
        for name, exhibit in drawn.items():
            if exhibit.figure is not None:
                if exhibit.figure.get_suptitle():  # The page, like a paper, has its own captions.
                    exhibit.figure.suptitle("")
                for kind, content in render(exhibit.figure, "svg", "pdf").items():
                    write_bytes(folder / EXHIBITS / f"{name}.{kind}", content)
        description["exhibits"] = {
            name: {"title": exhibit.title, "text": exhibit.text} for name, exhibit in drawn.items()
        }
        write_json(folder / MODEL_FILE, description)


def _data(checkpoint: Checkpoint, job: Job) -> KFoldDataModule | None:
    """Return the data that the model was trained on, if it is at hand and has not changed."""
    config = ConfigParser.create().read([], inherited(checkpoint))[0]
    try:
        with no_downloads():
            data = job.load(config, instantiate(config).data)
    except (OSError, ValueError):
        return None
    return data if data.fingerprint() == checkpoint.provenance.data_fingerprint else None
