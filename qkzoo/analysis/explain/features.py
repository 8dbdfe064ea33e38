"""What the fixed front of a model makes of its input: principal components, quantum channels."""

import math

import torch
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter
from torch import Tensor

from qkzoo.analysis.explain.exhibit import BLUE, RED, Exhibit, titled
from qkzoo.quantum import Quanvolution


def explained_variance(name: str, shares: Tensor) -> Exhibit:
    total, numbers = shares.cumsum(0).tolist(), range(1, len(shares) + 1)
    title = f"PCA {name}: {len(shares)} components hold {total[-1]:.0%} of the training variance"
    figure = titled(title, 6, 3.2)
    axes = figure.add_subplot(xlabel="component", ylabel="share of the variance", ylim=(0, 1.02))
    bounds = [number + 0.5 for number in range(len(shares) + 1)]
    axes.stairs(shares.tolist(), bounds, fill=True, color=BLUE, label="each")
    axes.plot(numbers, total, ".-", color=RED, label="together")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.legend(loc="upper left", fontsize=8)
    rows = zip(numbers, shares.tolist(), total, strict=True)
    return Exhibit(
        title, figure, table=[{"component": n, "share": s, "total": t} for n, s, t in rows]
    )


@torch.no_grad()
def quantum_channels(name: str, layer: Quanvolution, image: Tensor) -> Exhibit:
    """Show each qubit's view of a (C, H, W) image. The text has their formulas and the circuit."""
    title = f"Channels of {name} ({layer.name}), each stretched to its own range"
    views = {"input": image} | {f"qubit {q}": view for q, view in enumerate(layer(image[None])[0])}
    columns = min(len(views), 5 if len(views) <= 10 else 9)
    rows = math.ceil(len(views) / columns)
    figure = titled(title, 1.6 * columns, 0.4 + 1.8 * rows)
    for panel, (label, view) in enumerate(views.items(), 1):
        show_image(figure.add_subplot(rows, columns, panel), view, label, stretch=panel > 1)
    formulas = [f"<Z{qubit}> = {text}" for qubit, text in enumerate(layer.polynomials())]
    legend = "x0, x1, ... are the window's pixels, row by row."
    drawing = layer.layer.draw(image.new_zeros(1, layer.qubits))
    return Exhibit(title, figure, "\n".join([legend, *formulas, "", drawing]))


def show_image(axes: Axes, image: Tensor, title: str = "", stretch: bool = False) -> None:
    """Show (C, H, W) in colour if C is 3, and else as the mean of its channels."""
    if stretch:
        image = (image - image.min()) / (image.max() - image.min()).clamp(min=1e-6)
    pixels = image.movedim(0, -1) if len(image) == 3 else image.mean(0)
    axes.imshow(pixels.clamp(0, 1).numpy(), "gray", vmin=0, vmax=1)
    axes.set_title(title, fontsize=7.5, parse_math=False)
    axes.set_axis_off()


def rings(shape: tuple[int, ...]) -> Tensor:
    """Return a (C, H, W) test pattern with edges in every direction, in place of data."""
    y, x = (torch.linspace(-1, 1, side) for side in shape[1:])
    return (0.5 + 0.5 * torch.cos(3 * math.pi * torch.hypot(y[:, None], x))).expand(shape)
