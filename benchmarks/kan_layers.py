"""Times qkzoo.kan beside pykan and the dense Cox-de Boor method, forward plus backward.

Usage: python benchmarks/kan_layers.py [layers] [others] [defaults] [penalty] [grids] [symbolic]
[memory]
"""

import contextlib
import io
import sys
import time
from collections.abc import Callable
from functools import partial

import torch
from timing import header, row, side_by_side
from torch import Tensor, nn
from torch.nn import functional as F

from qkzoo.kan import KAN, Penalty

# width, batch, grid, k
PAPERS = [
    ([16, 32, 8], 32, 5, 3),
    ([22, [9, 9], 1], 4096, 5, 3),
    ([64, 24, 16, 8, 2], 128, 5, 3),
    ([6912, 32, 7], 64, 5, 3),
]
OTHERS = [
    ([2, 5, 1], 1000, 3, 3),
    ([4, 4, 3], 8, 5, 3),
    ([784, 64, 10], 256, 5, 3),
    ([100, 50, 3], 512, 20, 3),
    ([30, [5, 3], 13, 2], 333, 8, 2),
    ([40, 20, 5], 2048, 10, 5),
    ([128, 128, 128], 256, 5, 3),
    ([256, 512, 10], 128, 5, 3),
    ([256, 256, 256], 256, 5, 3),
]
SECONDS = 0.5


class DenseKAN(nn.Module):
    """efficient-kan's method on a copy of a model: every B-spline everywhere, then one matmul."""

    def __init__(self, kan: KAN) -> None:
        super().__init__()
        self.kan = kan
        # Its layout, (outputs, inputs, splines), needs no transposing.
        self.coef = nn.ParameterList(
            layer.coef.detach().permute(2, 0, 1).contiguous() for layer in kan.layers
        )
        self.base = nn.ParameterList(
            layer.scale_base.detach().T.contiguous() for layer in kan.layers
        )
        self.scale = nn.ParameterList(
            layer.scale_spline.detach().T.contiguous() for layer in kan.layers
        )

    def forward(self, x: Tensor) -> Tensor:
        for index, (layer, nodes) in enumerate(zip(self.kan.layers, self.kan.nodes, strict=True)):
            t, u = layer.knots, x.unsqueeze(-1)
            basis = ((u >= t[:, :-1]) & (u < t[:, 1:])).to(x.dtype)
            for d in range(1, layer.k + 1):
                rising = (u - t[:, : -d - 1]) / (t[:, d:-1] - t[:, : -d - 1]) * basis[..., :-1]
                basis = rising + (t[:, d + 1 :] - u) / (t[:, d + 1 :] - t[:, 1:-d]) * basis[..., 1:]
            weight = (self.coef[index] * self.scale[index].unsqueeze(-1)).flatten(1)
            x = nodes(F.linear(F.silu(x), self.base[index]) + F.linear(basis.flatten(1), weight))
        return x


def step(model: nn.Module, loss: Callable[[], Tensor]) -> Callable[[], None]:
    parameters = list(model.parameters())

    def run() -> None:
        for parameter in parameters:
            parameter.grad = None
        loss().backward()

    return run


def plain_step(model: nn.Module, x: Tensor) -> Callable[[], None]:
    return step(model, lambda: model(x).square().mean())


def build(case: tuple) -> tuple[str, KAN, Tensor]:
    width, batch, grid, k = case
    torch.manual_seed(0)
    name = f"{width} at {batch}" + ("" if (grid, k) == (5, 3) else f", grid {grid}, k {k}")
    return name, KAN(width, grid, k), torch.randn(batch, width[0]) / 2


def layers(cases: list[tuple], title: str) -> None:
    header(title)
    for name, kan, x in map(build, cases):
        pykan, dense = kan.to_pykan().speed(), DenseKAN(kan)
        torch.testing.assert_close(kan(x), pykan(x), atol=1e-5, rtol=1e-4)
        torch.testing.assert_close(kan(x), dense(x), atol=1e-5, rtol=1e-4)
        steps = (plain_step(model, x) for model in (pykan, dense, kan))
        theirs, matmul, ours = side_by_side(*steps, seconds=SECONDS)
        row(name, "pykan .speed()", theirs, ours, 5)
        row(name, "dense", matmul, ours, 3)
        if cases is PAPERS:
            kan.update_grid(x)
            times = side_by_side(plain_step(dense, x), plain_step(kan, x), seconds=SECONDS)
            row(name, "dense, after a grid update", *times, 3)


def defaults() -> None:
    header("Against pykan's defaults")
    for name, kan, x in map(build, PAPERS[::2]):
        times = side_by_side(plain_step(kan.to_pykan(), x), plain_step(kan, x), seconds=SECONDS)
        row(name, "pykan", *times, 100)


def penalty() -> None:
    weights = (0.01, 0.01, 0.005, 0.01)

    def theirs(model: nn.Module, x: Tensor) -> Tensor:
        return model(x).square().mean() + model.get_reg("edge_forward_spline_n", *weights)

    def ours(kan: KAN, x: Tensor) -> Tensor:
        y, value = kan.forward_with_penalty(x, Penalty(*weights))
        return y.square().mean() + value

    header("With the regulariser (pykan's symbolic branch is off)")
    for name, kan, x in map(build, PAPERS + OTHERS[:5]):
        pykan = kan.to_pykan()
        pykan.symbolic_enabled = False
        losses = partial(theirs, pykan, x), partial(ours, kan, x)
        torch.testing.assert_close(losses[0](), losses[1](), atol=0, rtol=1e-4)
        times = side_by_side(step(pykan, losses[0]), step(kan, losses[1]), seconds=SECONDS)
        row(name, "pykan", *times, 5)


def grids() -> None:
    header("Adapting to data (pykan's symbolic branch is off)")
    for name, kan, x in map(build, [PAPERS[1], ([16, 16, 2], 1024, 50, 3)]):
        pykan = kan.to_pykan()
        pykan.symbolic_enabled = False
        updates = (partial(model.update_grid, x) for model in (pykan, kan))
        row(name, "pykan, update_grid", *side_by_side(*updates, seconds=SECONDS), 5)


def symbolic() -> None:
    torch.manual_seed(0)
    x = 2 * torch.rand(300, 2) - 1
    y = (torch.sin(torch.pi * x[:, :1]) + x[:, 1:] ** 2).exp()
    kan = KAN([2, 2, 1])
    optimizer = torch.optim.Adam(kan.parameters(), 0.03)
    for epoch in range(600):
        if epoch in (50, 150):
            kan.update_grid(x)
        optimizer.zero_grad()
        F.mse_loss(kan(x), y).backward()
        optimizer.step()
    before = kan(x).detach()

    def fit(model: nn.Module, method: Callable[[], object]) -> tuple[float, float]:
        model(x)
        start = time.perf_counter()
        with contextlib.redirect_stdout(io.StringIO()):
            method()
        return time.perf_counter() - start, (1 - F.mse_loss(model(x), before) / before.var()).item()

    peers = {weight: kan.to_pykan() for weight in (0.8, 0.0)}
    ours, our_r2 = fit(kan, partial(kan.fit_symbolic, x))
    header("Symbolic fits of a trained [2, 2, 1] on 300 samples; R^2 is against its splines")
    for weight, pykan in peers.items():
        theirs, r2 = fit(pykan, partial(pykan.auto_symbolic, weight_simple=weight))
        row(f"R^2 {our_r2:.5f}", f"weight_simple={weight}: R^2 {r2:.5f}", theirs, ours, 10)


def memory() -> None:
    print("\nMB saved for the backward pass beyond the weights, with the regulariser\n")
    print("| Layer, at batch 1024 | pykan | qkzoo |\n| --- | ---: | ---: |")
    for outputs in (8, 64, 256):
        _, kan, x = build(([64, outputs], 1024, 5, 3))
        pykan = kan.to_pykan()
        pykan.symbolic_enabled = False
        theirs = saved_megabytes(pykan, partial(pykan, x))
        ours = saved_megabytes(kan, partial(kan.forward_with_penalty, x, Penalty(1, 1)))
        print(f"| [64, {outputs}] | {theirs:.1f} | {ours:.1f} |")


def saved_megabytes(model: nn.Module, forward: Callable[[], object]) -> float:
    saved: list[Tensor] = []
    with torch.autograd.graph.saved_tensors_hooks(saved.append, lambda _: None):
        forward()
    sizes = {t.untyped_storage().data_ptr(): t.untyped_storage().nbytes() for t in saved}
    for weight in model.state_dict().values():
        sizes.pop(weight.untyped_storage().data_ptr(), None)
    return sum(sizes.values()) / 1e6


if __name__ == "__main__":
    sections = {
        "layers": partial(layers, PAPERS, "The papers' shapes"),
        "others": partial(layers, OTHERS, "Other shapes"),
        "defaults": defaults,
        "penalty": penalty,
        "grids": grids,
        "symbolic": symbolic,
        "memory": memory,
    }
    for section in sys.argv[1:] or sections:
        sections[section]()
