"""Uses a trained checkpoint: scores it on a split, or classifies new inputs."""

from pathlib import Path

import numpy as np
import torch

from qkzoo.analysis.metrics import compute_metrics
from qkzoo.analysis.results import DataRecord, Result
from qkzoo.analysis.scores import Scores
from qkzoo.checkpoint import Checkpoint
from qkzoo.config import Config, build
from qkzoo.config.models import GIVEN
from qkzoo.datamodules import KFoldDataModule, Table
from qkzoo.datamodules.batches import Batches
from qkzoo.datamodules.encoding import for_model
from qkzoo.datamodules.readers.inputs import read_frame, read_rows
from qkzoo.datamodules.samples import Array
from qkzoo.files import Named, write_columns
from qkzoo.runs import store
from qkzoo.runs.claims import claimed, is_first_rank
from qkzoo.runs.isolation import isolated
from qkzoo.runs.learners.estimators import score_part
from qkzoo.runs.matching import match_data
from qkzoo.runs.trainers import Trainer, build_trainer, plain_lightning, score
from qkzoo.zoo import Classifier
from qkzoo.zoo.loading import restore
from qkzoo.zoo.scikit import ScikitModel

# The parser needs a model. A scikit-learn model's own section may name what is not at hand.
_STAND_IN = {"class_path": GIVEN, "init_args": {"path": "the checkpoint's"}}


def inherited(checkpoint: Checkpoint) -> Config:
    """Return what a command takes from a checkpoint's config: all that its scores depend on."""
    sections = {"model": _STAND_IN, **checkpoint.rebuilt}
    sections["operating_point"] = checkpoint.provenance.config.get("operating_point")
    return {**sections, "trainer": {"precision": checkpoint.provenance.precision}}


@isolated()
@plain_lightning()
def evaluate(checkpoint: Checkpoint, config: Config, split: str, folder: Path) -> Result:
    """Score a checkpoint on the "val" or "test" part of the config's data."""
    with claimed(folder, config):
        data, model = build(config, "data"), restore(checkpoint, config["model"])
        match_data(data, config, model, split, whole=True)
        if isinstance(model, ScikitModel):
            scores = score_part(model.predictor, data, split)
        else:
            scores = score(build_trainer(config, folder, split), model, data, [split])[split]
        metrics = compute_metrics(scores, model.class_names, model.decision).as_dict()
        groups = data.samples.groups  # An interval draws each as a whole.
        record = DataRecord(
            test_groups=None if groups is None else groups[data.split.test].tolist()
        )
        result = Result(
            config, {split: metrics}, {split: scores.predictions(model.decision)}, record
        )
        if is_first_rank():
            store.write_result(folder, result)
    return result


@isolated()
@plain_lightning()
def predict(
    checkpoint: Checkpoint, config: Config, source: Path, out: Path, id_column: str | None = None
) -> int:
    """Write a row for each input in a file or folder, and return their number."""
    _check_replaceable(out)
    data, model = build(config, "data"), restore(checkpoint, config["model"])
    header = data.header if isinstance(data, Table) else True
    is_table = source.is_file() and source.suffix.lower() not in (".npy", ".npz")
    has_text = is_table and model.provenance.categorical_columns
    if isinstance(model, ScikitModel) and has_text:  # A pipeline may have its own encoder.
        inputs, names = read_frame(source, model.provenance, id_column, data.encoding, header)
    elif id_column is None:
        inputs, names = data.read_inputs(source, model.provenance)
    else:
        inputs, names = read_rows(source, model.provenance, id_column, data.encoding, header)
    if isinstance(model, ScikitModel):
        rows = torch.arange(len(inputs))
        scores = Scores(model(inputs if has_text else torch.tensor(inputs)), rows * 0, rows)
    else:
        scores = _run_network(model, inputs, data, build_trainer(config, out.parent, "predict"))
    scored = scores.index.numpy()
    columns = {"input": scored if names is None else Named(scored, names)}
    if is_first_rank():
        write_columns(out, columns | scores.predictions(model.decision).columns(model.class_names))
    return len(scored)


def _run_network(
    model: Classifier, inputs: Array, data: KFoldDataModule, trainer: Trainer
) -> Scores:
    inputs, rows = for_model(inputs, model.provenance), np.arange(len(inputs))
    data.predict_dataloader = lambda: Batches(  # type: ignore[method-assign]
        inputs, rows * 0, rows, data.batch_size, None, trainer.global_rank, trainer.world_size
    )
    torch.manual_seed(0)
    trainer.predict(model, datamodule=data, return_predictions=False)
    assert model.scores is not None
    return model.scores


def _check_replaceable(out: Path) -> None:
    """Only an earlier output of ``predict`` may be overwritten."""
    if out.is_dir():
        raise IsADirectoryError(f"--out {out} is a folder; name a CSV file")
    if out.exists():
        with out.open("rb") as file:
            if not b"input,prediction,".startswith(file.read(17)):
                raise FileExistsError(f"{out} exists and is not from predict; choose another --out")
