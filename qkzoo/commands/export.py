"""Write a checkpoint as ONNX, LiteRT or OpenQASM, and check the file by running it."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, get_args

import numpy as np
import torch
from jsonargparse.typing import PositiveFloat, PositiveInt
from rich.filesize import decimal
from torch import Tensor

from qkzoo.commands.options import find_data, read_trained
from qkzoo.commands.parser import CommandParser
from qkzoo.config import build
from qkzoo.datamodules.encoding import raw_rows
from qkzoo.datamodules.samples import Array
from qkzoo.errors import InputError
from qkzoo.export import Report, export_circuits, export_network
from qkzoo.runs.store import RUN_FILES
from qkzoo.zoo.loading import restore

Format = Literal["onnx", "tflite", "qasm"]
_CALIBRATION = 256  # training samples
_EARLIER_EXPORT = re.compile(rb"\Z|\x08.\x12\x05qkzoo|....TFL3|OPENQASM.*by qkzoo", re.DOTALL)


def run(args: Sequence[str]) -> None:
    parser = CommandParser.create("export", __doc__)
    parser.add_argument(
        "--format", type=Format | None, help="The file's kind; by default its suffix, or onnx."
    )
    parser.add_argument("--out", required=True, help="The file to write.")
    parser.add_argument("--int8", action="store_true", help="Quantise, on training data.")
    parser.add_argument(
        "--input",
        help="Inputs to check the file on, in place of validation data. qasm takes the first.",
    )
    parser.add_argument(
        "--samples", type=PositiveInt, default=1000, help="The most inputs to check the file on."
    )
    parser.add_argument(
        "--tolerance",
        type=PositiveFloat | None,
        help="The largest error allowed (1e-4), or with --int8 the mean error (0.05).",
    )
    parser.add_argument("--without_data", action="store_true", help="Check on random inputs.")
    checkpoint, config, options = read_trained(parser, args)
    out = Path(options.out).expanduser()
    options.format = _format(out, options.format)
    is_qasm = options.format == "qasm"
    _check_replaceable(out)
    if options.int8 and is_qasm:
        raise InputError("--int8 is for --format onnx and tflite, not qasm; leave it out")
    model, data = restore(checkpoint, config["model"]), None
    if not options.without_data and (options.int8 or not options.input):
        data = find_data(config, model, args, required=options.int8)

    inputs, labels, calibration, source = None, None, None, "random inputs"
    raw = raw_rows(data.samples, model.table_encoder) if data else np.empty(0)
    count = 1 if is_qasm else options.samples
    if options.input:
        path = Path(options.input).expanduser()
        given, _ = build(config, "data").read_inputs(path, model.provenance)
        inputs, source = _spread(given, np.arange(len(given)), count), f"inputs of {path}"
    elif data:
        if len(rows := data.split.val):
            labels, source = _spread(data.samples.labels, rows, count), "validation samples"
        else:  # A final model may have none, and its accuracy on these would say nothing.
            rows, source = data.split.train, "training samples"
        inputs = _spread(raw, rows, count)
    if options.int8:
        if not data:
            raise InputError("--int8 is calibrated on training data; leave out --without_data")
        data.split.require("train")
        calibration = _spread(raw, data.split.train, _CALIBRATION)

    if not is_qasm:
        report = export_network(
            model, out, options.format, inputs, labels, calibration, options.tolerance
        )
    elif inputs is None or not len(inputs):
        raise InputError("--format qasm writes the circuit of one input; give --input")
    else:
        report = export_circuits(model, out, inputs[0], options.tolerance)
    _print(report, out, source)


def _format(out: Path, given: str | None) -> str:
    suffix = out.suffix.lower().removeprefix(".")
    if suffix not in get_args(Format):
        return given or "onnx"
    if given not in (None, suffix):
        raise InputError(f"--format is {given}, but --out ends in {out.suffix}; change one")
    return suffix


def _check_replaceable(out: Path) -> None:
    """Only an earlier export may be overwritten."""
    if out.is_dir():
        raise IsADirectoryError(f"--out {out} is a folder; name a file")
    if any(out.match(pattern) for pattern in (*RUN_FILES, "report.html")):
        raise FileExistsError(f"--out {out} has the name of a run's own file; choose another")
    if out.exists():
        with out.open("rb") as file:
            if not _EARLIER_EXPORT.match(file.read(64)):
                raise FileExistsError(f"{out} exists and is not an export; choose another --out")


def _spread(values: Array, rows: Array, count: int) -> Tensor:
    """Take rows at even steps, the first among them, since files are often sorted by class."""
    chosen = np.linspace(0, len(rows) - 1, min(count, len(rows))).astype(int)
    return torch.from_numpy(np.ascontiguousarray(values[rows[chosen]]))


def _print(report: Report, out: Path, source: str) -> None:
    print(f"Wrote {out}")
    if report.same_predictions is None:
        print(f"Circuit:    without noise, for the first of the {source}")
        print(f"Agreement:  largest error {report.largest_error:.1e} in the measured values")
    else:
        print(
            f"Agreement:  largest error {report.largest_error:.1e}, mean {report.mean_error:.1e}; "
            f"the same class for {report.same_predictions:.1%} of {report.samples:,} {source}"
        )
    if report.accuracies:
        model, file = report.accuracies
        print(f"Accuracy:   {file:.2%}, and the checkpoint's {model:.2%}")
    print(f"Size:       {decimal(report.size)}")
    print(f"Latency:    {1e3 * report.latency:.3f} ms for one sample")
