"""Times Quanvolution on a batch of 128 RGB images of 28 px, beside broadcast default.qubit.

    python benchmarks/quanvolution.py

default.qubit gets the batch in pieces of whichever size suits it best. For XYW9, whose whole batch
would be 2 GB for each state, it is timed on 16 of the images, and that time is multiplied by 8.
"""

import time

import pennylane as qml
import torch
from timing import header, row, side_by_side

from qkzoo.quantum import Quanvolution


def broadcast(layer, images):
    """Run every patch of the images as one broadcast tape."""
    window = layer.window
    padded = torch.nn.functional.pad(images, ((window - 1) // 2, window // 2) * 2)
    patches = padded.unfold(2, window, 1).unfold(3, window, 1).reshape(-1, layer.qubits)
    values = torch.stack(qml.QNode(layer.filter, qml.device("default.qubit"))(patches))
    return values.unflatten(1, images.shape).transpose(0, 1)


if __name__ == "__main__":
    torch.manual_seed(0)
    images = torch.rand(128, 3, 28, 28)
    header("Quanvolution, batch 128")
    for name, count, pieces, target in [("XYW4", 128, [8, 32, 128], 200), ("XYW9", 16, [1], 2000)]:
        layer, times = Quanvolution(name), {}
        for piece in pieces:
            start = time.perf_counter()
            expected = torch.cat([broadcast(layer, part) for part in images[:count].split(piece)])
            times[piece] = (time.perf_counter() - start) * len(images) / count
        torch.testing.assert_close(layer(images[:count]), expected.float(), atol=1e-5, rtol=0)
        (ours,) = side_by_side(lambda layer=layer: layer(images))
        best = min(times, key=times.get)
        row(name, f"default.qubit, {best} a call", times[best], ours, target)
