"""Sums a layer's edges in plain torch, from their basis values, on any device."""

from contextlib import AbstractContextManager, nullcontext
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F


class EdgeWeights(NamedTuple):
    """A layer's tensors. Edge (i, o) is mask (scale_base silu(x) + scale_spline coef . basis)."""

    coef: Tensor  # (inputs, terms, outputs)
    scale_base: Tensor  # (inputs, outputs)
    scale_spline: Tensor  # (inputs, outputs)
    mask: Tensor  # (inputs, outputs)
    bias: Tensor  # (outputs,)

    def folded(self) -> Tensor:
        """Return the weight of each of ``features``: (inputs, terms + 1, outputs)."""
        spline = self.coef * (self.scale_spline * self.mask).unsqueeze(1)
        return torch.cat([spline, (self.scale_base * self.mask).unsqueeze(1)], 1)


def full_precision(x: Tensor) -> AbstractContextManager[object]:
    """Turn autocast off on x's device: a spline's terms cancel, and need all their digits."""
    return nullcontext() if x.is_meta else torch.autocast(x.device.type, enabled=False)


def features(x: Tensor, basis: Tensor) -> Tensor:
    """Append the SiLU to x's basis values: (..., inputs, terms) -> (..., inputs, terms + 1)."""
    return torch.cat([basis, F.silu(x).unsqueeze(-1)], -1)


def sum_edges(x: Tensor, basis: Tensor, weights: EdgeWeights) -> Tensor:
    """Return the outputs for x, (batch, inputs), which has these basis values."""
    return torch.addmm(weights.bias, features(x, basis).flatten(1), weights.folded().flatten(0, 1))


def edge_moments(x: Tensor, basis: Tensor, weights: EdgeWeights) -> tuple[Tensor, Tensor]:
    """Return each edge's mean and standard deviation over the batch, each (inputs, outputs).

    They follow from the mean and covariance of each input's features, so no (batch, inputs,
    outputs) tensor is made.
    """
    values, matrix = features(x, basis), weights.folded()
    centred = _centre(values).transpose(0, 1)
    squares = (centred.mT @ centred @ matrix * matrix).sum(1)
    return torch.einsum("if,ifo->io", values.mean(0), matrix), _deviation(squares, len(x))


def batch_std(x: Tensor) -> Tensor:
    """``x.std(0)``, but zero, with a zero gradient, for a constant column or a single row."""
    return _deviation(_centre(x).square().sum(0), len(x))


def _centre(x: Tensor) -> Tensor:
    x = x - x[:1].detach()  # Exactly zero for a constant column, which x - mean is not.
    return x - x.mean(0)


def _deviation(squares: Tensor, count: int) -> Tensor:
    flat = squares <= 0
    return torch.where(flat, 0, (torch.where(flat, 1, squares) / max(count - 1, 1)).sqrt())
