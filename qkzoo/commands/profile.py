"""Measure a checkpoint's parameters and size, and its latency and peak memory on the CPU."""

from collections.abc import Sequence
from itertools import chain
from pathlib import Path

import torch
from jsonargparse.typing import PositiveFloat, PositiveInt
from rich.filesize import decimal

from qkzoo.analysis.size import measure_size
from qkzoo.commands.options import read_trained
from qkzoo.commands.parser import CommandParser
from qkzoo.export.profiling import BATCHES, SIDES, allowed_shapes, measure_costs
from qkzoo.zoo.loading import restore

_ROW = "{:>14} {:>6} {:>12} {:>14} {:>12}"


def run(args: Sequence[str]) -> None:
    parser = CommandParser.create("profile", __doc__)
    parser.add_argument(
        "--batches", type=list[PositiveInt], default=list(BATCHES), help="The batch sizes."
    )
    parser.add_argument(
        "--sides",
        type=list[PositiveInt],
        default=list(SIDES),
        help="Image sides to try beside the model's own, in pixels.",
    )
    parser.add_argument(
        "--seconds", type=PositiveFloat, default=0.2, help="How long each row is timed."
    )
    checkpoint, config, options = read_trained(parser, args)
    model = restore(checkpoint, config["model"])
    inputs = torch.full((1, *model.input_shape), 0.5).to(model.dtype)
    size = measure_size(model, inputs, model.provenance.frozen_parts)
    weights = sum(tensor.nbytes for tensor in chain(model.parameters(), model.buffers()))
    file = Path(options.ckpt_path).stat().st_size
    circuits = f", {size.qubits} qubits, {size.gates:,} gates" if size.qubits else ""
    trainable = f" ({size.trainable:,} trainable)" * (size.trainable != size.parameters)
    print(f"{type(model).__name__}: {size.parameters:,} parameters{trainable}{circuits}")
    print(f"Size: {decimal(weights)} of weights, in a checkpoint of {decimal(file)}")
    print(f"CPU threads: {torch.get_num_threads()}\n")
    print(_ROW.format("input", "batch", "latency, ms", "ms a sample", "peak memory"))
    for shape in allowed_shapes(model, model.input_shape, options.sides):
        for cost in measure_costs(model, shape, options.batches, options.seconds):
            times = (f"{1e3 * cost.seconds / count:.3f}" for count in (1, cost.batch))
            memory = decimal(weights + cost.peak_bytes)
            print(_ROW.format("x".join(map(str, shape)), cost.batch, *times, memory), flush=True)
