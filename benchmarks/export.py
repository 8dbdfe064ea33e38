"""A trained CNN-KAN's exports, beside the same network with pykan's KAN at its defaults.

    python benchmarks/export.py RUN/best.ckpt FOLDER

The files are kept in FOLDER, with their reports, so a second run only times them. Use a new FOLDER
for a new checkpoint. Accuracy is on the whole validation part.
LiteRT is included if the tflite extra is installed.
"""

import json
import sys
from copy import deepcopy
from dataclasses import asdict
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import torch
from timing import header, row, side_by_side

from qkzoo.config import build
from qkzoo.export import Report, export_network
from qkzoo.zoo import Classifier, load

MOST_BYTES, SPEED_UP, MOST_POINTS = 0.4e6, 30, 1.0


def exported(model: Classifier, path: Path) -> Report:
    record = path.with_name(f"{path.name}.json")
    if not record.exists():
        data = build(model.provenance.config, "data")
        samples, train, val = data.samples, data.split.train, data.split.val
        inputs, labels = (
            torch.from_numpy(samples.inputs[val]),
            torch.from_numpy(samples.labels[val]),
        )
        some = torch.from_numpy(samples.inputs[train[:: max(len(train) // 256, 1)][:256]])
        calibration = some if path.stem == "int8" else None
        report = export_network(model, path, path.suffix[1:], inputs, labels, calibration)
        record.write_text(json.dumps(asdict(report)))
    return Report(**json.loads(record.read_text()))


@torch.no_grad()
def main(checkpoint: str, folder: str) -> None:
    model = load(checkpoint)
    formats = ["onnx", "tflite"] if find_spec("litert_torch") else ["onnx"]
    paths = [Path(folder, f"{kind}.{format}") for format in formats for kind in ("float", "int8")]
    print("| File | kB | Largest error | Same class | Accuracy | Points lost | Target |")
    print("| --- | ---: | ---: | ---: | ---: | ---: | --- |")
    for path in paths:
        report = exported(model, path)
        before, after = report.accuracies
        lost = 100 * (before - after)
        goal, met = f"under {MOST_BYTES / 1e3:g} kB", report.size < MOST_BYTES
        if path.stem == "int8":
            goal, met = f"within {MOST_POINTS:g} point", lost <= MOST_POINTS
        print(
            f"| {path.name} | {report.size / 1e3:.0f} | {report.largest_error:.1e} "
            f"| {report.same_predictions:.1%} | {after:.2%} of {report.samples:,} | {lost:.2f} "
            f"| {goal}{'' if met else ' (missed)'} |",
            flush=True,
        )

    peer = deepcopy(model)
    peer.head = model.head.to_pykan()
    image = torch.rand(1, *model.input_shape)
    torch.testing.assert_close(peer(image), model(image), atol=1e-4, rtol=1e-4)
    runners = {"checkpoint, in torch": model} | {
        path.name: import_module(f"qkzoo.export{path.suffix}").load(path) for path in paths
    }
    header(f"One image, on {torch.get_num_threads()} threads")
    for name, runner in runners.items():
        times = side_by_side(partial(peer, image), partial(runner, image))
        row(name, "pykan's KAN", *times, SPEED_UP)


if __name__ == "__main__":
    main(*sys.argv[1:])
