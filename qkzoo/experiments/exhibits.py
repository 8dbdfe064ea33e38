"""Measures and draws a checkpoint's model, for a report."""

from dataclasses import replace

import torch

from qkzoo.analysis.size import measure_size
from qkzoo.analysis.study import Description, RenderedExhibit
from qkzoo.checkpoint import Checkpoint
from qkzoo.config import build
from qkzoo.datamodules import KFoldDataModule
from qkzoo.datamodules.readers.download import no_downloads
from qkzoo.errors import InputError
from qkzoo.runs.isolation import isolated
from qkzoo.runs.matching import is_training_data
from qkzoo.runs.task import Stage
from qkzoo.zoo import HNNQCn
from qkzoo.zoo.loading import restore


@isolated()
def describe_checkpoint(checkpoint: Checkpoint, exhibits: bool, stage: Stage | None) -> Description:
    """Return the model's size and, if wanted, the quick exhibits of ``explain``."""
    model = restore(checkpoint, stage.config["model"] if stage else None)
    inputs = torch.full((2, *model.input_shape), 0.5).to(model.dtype)
    size = measure_size(model, inputs, model.provenance.frozen_parts)
    if isinstance(model, HNNQCn):
        size = replace(size, backbones=model.backbones.count)
    if not exhibits:
        return Description(size)
    from qkzoo.analysis.figures import render
    from qkzoo.experiments.explain import explain

    rendered = {}
    data = stage.data if stage else _own_data(checkpoint)
    for name, exhibit in explain(model, data, quick=True).items():
        files = {}
        if exhibit.figure is not None:
            if exhibit.figure.get_suptitle():  # The page, like a paper, has its own captions.
                exhibit.figure.suptitle("")
            files = render(exhibit.figure, "svg", "pdf")
        rendered[name] = RenderedExhibit(exhibit.title, exhibit.text, **files)
    return Description(size, rendered)


def _own_data(checkpoint: Checkpoint) -> KFoldDataModule | None:
    """Return the data that the model was trained on, if it is at hand and has not changed."""
    try:
        with no_downloads():
            data: KFoldDataModule = build(checkpoint.provenance.config, "data")
            data.pixel_ranges = checkpoint.provenance.pixel_ranges
            return data if is_training_data(data, checkpoint.provenance) else None
    except (OSError, InputError):
        return None
