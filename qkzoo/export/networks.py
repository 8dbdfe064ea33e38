"""Exports a whole model, runs the file, and compares the two."""

import logging
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Literal, Protocol, get_args

import torch
from torch import Tensor

from qkzoo.datamodules.batches import as_float
from qkzoo.errors import InputError
from qkzoo.export.capture import Probabilities, as_input, exact, metadata
from qkzoo.export.checking import EXACT, ROUNDED, Report, require_agreement
from qkzoo.export.profiling import median_seconds
from qkzoo.files import atomic
from qkzoo.layers.preprocessing import Standardize
from qkzoo.layers.preprocessing.squash import Squash
from qkzoo.zoo import Classifier

Format = Literal["onnx", "tflite"]
_BATCH = 32


class Converter(Protocol):
    """The module of a format's name."""

    def convert(
        self, model: Probabilities, facts: dict[str, str], calibration: Tensor | None
    ) -> bytes: ...

    def load(self, path: Path, output: int = 0) -> Callable[[Tensor], Tensor]: ...


@torch.no_grad()
def export_network(
    model: Classifier,
    path: str | Path,
    format: Format = "onnx",
    inputs: Tensor | None = None,
    labels: Tensor | None = None,
    calibration: Tensor | None = None,
    tolerance: float | None = None,
) -> Report:
    """Write a file that maps raw float32 input to probabilities, unless it disagrees.

    A table's file includes the encoder, and takes float64 if a column needs that.

    Args:
        model: It is left as it is. Its noise is exported; its shots and backend are not.
        path: The file, which is replaced only by one that agrees.
        format: onnx or tflite.
        inputs: What to compare the two on; by default random inputs. Images may be uint8, and a
            table's are raw rows, such as ``model.table_encoder.raw_rows(frame)``.
        labels: The inputs' classes, to report accuracies.
        calibration: Training inputs. With them the file is int8.
        tolerance: Of a float file's largest error (1e-4), or an int8 file's mean error (0.05).
    """
    if format not in get_args(Format):
        raise InputError(f"format must be onnx or tflite, not {format!r}")
    converter: Converter = import_module(f"qkzoo.export.{format}")
    model = exact(model)
    inputs = random_inputs(model) if inputs is None else inputs
    shape = model.provenance.raw_shape
    for name, given in (("inputs", inputs), ("calibration", calibration)):
        if given is not None and (given.shape[1:] != shape or not len(given)):
            raise InputError(f"{name} must hold samples of shape {shape}, not {tuple(given.shape)}")
    # A lone first sample shows that the batch size is free.
    batches = [batch for batch in (inputs[:1], *inputs[1:].split(_BATCH)) if len(batch)]
    logits = torch.cat([model(as_input(model, x)) for x in batches])
    expected = logits.softmax(1)
    if not expected.isfinite().all():
        raise InputError("the model's outputs are NaN; check the inputs for extreme values")
    with _converting(model, format):
        whole = Probabilities(model)
        examples = None if calibration is None else as_float(calibration, whole.input_type)
        content = converter.convert(whole, metadata(model), examples)

    with atomic(Path(path)) as scratch:
        scratch.write_bytes(content)
        with _converting(model, format):  # A runtime may lack one of the file's operators.
            run = converter.load(scratch)
            received = torch.cat([run(as_float(x, whole.input_type)) for x in batches])
            theirs = received.argmax(1)
            if model.decision.threshold is not None:
                classify = converter.load(scratch, output=1)
                theirs = torch.cat([classify(as_float(x, whole.input_type)) for x in batches])
        errors = (received - expected).abs().amax(1)
        largest, mean = float(errors.max()), float(errors.mean())
        if calibration is None:
            require_agreement("largest", largest, EXACT if tolerance is None else tolerance)
        else:
            require_agreement("mean", mean, ROUNDED if tolerance is None else tolerance)
        sample = as_float(inputs[:1], whole.input_type)
        latency = median_seconds(lambda: run(sample))
    ours = torch.from_numpy(model.decision.predict(logits.double().numpy()))
    accuracies = None if labels is None else (_share(ours == labels), _share(theirs == labels))
    same = _share(ours == theirs)
    return Report(len(content), latency, len(inputs), largest, mean, same, accuracies)


def random_inputs(model: Classifier, count: int = 64) -> Tensor:
    """Draw images in [0, 1], or vectors on the scale that the model was fitted to."""
    generator = torch.Generator().manual_seed(0)
    uniform = torch.rand(count, *model.provenance.raw_shape, generator=generator)
    if model.table_encoder is not None:
        return model.table_encoder.random_rows(uniform)
    if len(model.input_shape) != 1:
        return uniform
    first = next((m for m in model.modules() if isinstance(m, Standardize | Squash)), None)
    scores = 4 * uniform - 2
    if isinstance(first, Standardize) and first.mean.shape == model.input_shape:
        return (first.mean + first.std * scores).float()
    if isinstance(first, Squash) and first.centre.shape == model.input_shape:
        return (first.centre + first.spread * scores).float()
    return scores


def _share(matches: Tensor) -> float:
    return float(matches.double().mean())


@contextmanager
def _converting(model: Classifier, format: Format) -> Iterator[None]:
    """Keep the converters' running commentary quiet, and cut their page-long errors to a line."""
    before = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except (RuntimeError, TypeError, AssertionError) as error:
        cause: BaseException = error
        while cause.__cause__:
            cause = cause.__cause__
        summary = str(cause).strip().partition("\n")[0][:200]
        raise InputError(
            f"this {type(model).__name__} cannot be converted to {format} ({summary}); its forward "
            "must be plain torch that does not branch on its input. QKZOO_DEBUG=1 shows more"
        ) from error
    finally:
        logging.disable(before)
