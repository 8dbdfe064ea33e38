"""A model's most confident errors, and what in each input led to it."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from qkzoo.analysis.explain.exhibit import Exhibit, titled
from qkzoo.analysis.explain.features import show_image
from qkzoo.analysis.figures import plain
from qkzoo.analysis.scores import Scores

_LEAST_SIDE = 4  # of a feature map that can still point at something


def worst_errors(scores: Scores, count: int) -> Scores:
    """Return the misclassified samples whose true class got the least probability."""
    losses = nn.functional.cross_entropy(scores.logits.double(), scores.labels, reduction="none")
    order = losses.argsort(descending=True, stable=True)
    return scores[order[(scores.logits.argmax(1) != scores.labels)[order]][:count]]


def error_gallery(
    model: nn.Module,
    errors: Scores,
    inputs: Tensor,
    typical: Tensor,
    class_names: Sequence[str],
    feature_names: Sequence[str] | None,
    among: str,
) -> Exhibit:
    """Show images over their maps; for vectors, list the features that weighed most.

    Args:
        errors, inputs: The misclassified samples.
        typical: The mean input, which a feature's effect is measured from.
        among: Names the samples that the errors were picked from.
    """
    title = f"The worst errors among {among}"
    if not len(inputs):
        return Exhibit(title, text="None of them is misclassified.")
    confidence, predicted = errors.probabilities().max(1)
    maps, method = evidence(model, inputs, typical, predicted, errors.labels)
    columns = errors.index.tolist(), errors.labels.tolist(), predicted.tolist(), confidence.tolist()
    table = [
        {"index": row, "label": class_names[label], "prediction": class_names[guess], "p": p}
        for row, label, guess, p in zip(*columns, strict=True)
    ]
    lines = ["row {index}: {label}, taken for {prediction} ({p:.0%})".format(**r) for r in table]
    if inputs.ndim != 4:
        names = feature_names or [f"x_{i + 1}" for i in range(maps[0].numel())]
        for i, weights in enumerate(maps.flatten(1)):
            causes = [names[j] for j in weights.argsort(descending=True)[:3] if weights[j] > 0]
            lines[i] += f", mostly for its {', '.join(causes)}" if causes else ""
        return Exhibit(title, text="\n".join(lines), table=table)

    figure = titled(f"{title}, over their {method}", 1.55 * len(inputs), 4.2)
    grid = figure.subplots(2, len(inputs), squeeze=False)
    for (above, below), image, heat, row in zip(grid.T, inputs, maps, table, strict=True):
        truth, guess = (plain(str(row[key]), 18) for key in ("label", "prediction"))
        show_image(
            above, image, f"row {row['index']}: {row['p']:.0%} sure of\n{guess}\nbut is {truth}"
        )
        show_image(below, image.mean(0, keepdim=True))
        below.imshow(heat.numpy(), "inferno", alpha=0.6, vmin=0)
    return Exhibit(title, figure, "\n".join(lines), table)


def evidence(
    model: nn.Module, inputs: Tensor, typical: Tensor, chosen: Tensor, other: Tensor
) -> tuple[Tensor, str]:
    """Return where each input speaks for the ``chosen`` class over the ``other``, and the method.

    That is gradient times activation in the last convolutional maps, (B, H, W). A model without
    such maps gets gradient times the input's distance from the typical one.
    """
    seen: list[tuple[Tensor, bool]] = []  # each map, and whether a convolution made it

    def record(module: nn.Module, args: object, output: object) -> None:
        if isinstance(output, Tensor) and output.ndim == 4 and len(output) == len(inputs):
            convolves = any(weight.ndim == 4 for weight in module.parameters(recurse=False))
            seen.append((output, convolves))

    hooks = [module.register_forward_hook(record) for module in model.modules()]
    try:
        leaf = inputs.clone().requires_grad_()
        logits = model(leaf.clone())  # The model may change its input in place.
    finally:
        for hook in hooks:
            hook.remove()
    margin = (logits.gather(1, chosen[:, None]) - logits.gather(1, other[:, None])).sum()
    maps = _last_maps(seen) if inputs.ndim == 4 else []
    if not margin.requires_grad:
        slopes: Sequence[Tensor] = [torch.zeros_like(source) for source in maps or [leaf]]
    else:
        slopes = torch.autograd.grad(margin, maps or [leaf], materialize_grads=True)
    if maps:
        heat = torch.cat([a.detach() * b for a, b in zip(maps, slopes, strict=True)], 1)
        heat = heat.sum(1, keepdim=True).relu()
        heat = nn.functional.interpolate(heat, inputs.shape[2:], mode="bilinear")
        return heat[:, 0], "activation maps"
    heat = slopes[0] * (inputs - typical)
    return (heat.sum(1) if inputs.ndim == 4 else heat).relu(), "input gradients"


def _last_maps(seen: list[tuple[Tensor, bool]]) -> list[Tensor]:
    """Return, for each backbone in turn, its last map of the coarsest size that is of use."""
    seen = [(output, convolves) for output, convolves in seen if output.requires_grad]
    sizes = [x.shape[2:] for x, convolves in seen if convolves and min(x.shape[2:]) >= _LEAST_SIDE]
    if not sizes:
        return []
    size, last, backbone = min(sizes), {}, 0
    for output, convolves in seen:
        if output.shape[2:] == size:
            last[backbone] = output
        elif convolves and output.shape[2:] > size:  # Maps only grow when another backbone starts.
            backbone += 1
    return list(last.values())
