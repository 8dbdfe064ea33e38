"""The bases that edges are made of, in plain torch: one definition for CPU, GPU and export."""

import torch
from torch import Tensor

SINE_PHASE = 0.779897
"""The phase of the first sine term, from the top-tagging QKAN. Term n has n times this."""


def bspline(x: Tensor, knots: Tensor, k: int) -> Tensor:
    """Evaluate the B-splines of degree ``k``, which are zero outside their knots.

    Only k + 1 of them are non-zero at a point, so de Boor's recurrence runs on those alone.

    Args:
        x: Points, (..., inputs).
        knots: Each input's sorted knots, (inputs, n). They may repeat.
        k: The degree.

    Returns:
        (..., inputs, n - k - 1).
    """
    inputs, n = knots.shape
    x = x.unsqueeze(-1)
    passed = (x >= knots).sum(-1, keepdim=True)  # (..., inputs, 1), from 0 to n
    inside = (passed > 0) & (passed < n)
    x = torch.where(inside, x, 0)

    offsets = torch.arange(-k, k + 1, device=x.device)
    rows = n * torch.arange(inputs, device=x.device).unsqueeze(-1)
    window = knots.flatten()[rows + (passed + offsets[:-1]).clamp(0, n - 1)]  # k knots each side

    values = inside.to(x.dtype)
    zero = torch.zeros_like(values)
    for degree in range(1, k + 1):
        low, high = window[..., k - degree : k], window[..., k : k + degree]
        share = values / torch.where(inside, high - low, 1)
        falling, rising = (high - x) * share, (x - low) * share
        values = torch.cat([falling, zero], -1) + torch.cat([zero, rising], -1)

    # The k + 1 spare slots at each end take the splines that the knots are too few to define.
    slots = values.new_zeros((*values.shape[:-1], n + k + 1))
    return slots.scatter(-1, passed + offsets[k:], values)[..., k + 1 : n]


def chebyshev(x: Tensor, degree: int) -> Tensor:
    """Evaluate T_0 to T_degree, for x in [-1, 1]: (...) -> (..., degree + 1)."""
    terms, twice = [torch.ones_like(x), x], 2 * x
    while len(terms) <= degree:
        terms.append(twice * terms[-1] - terms[-2])
    return torch.stack(terms[: degree + 1], -1)


def sine(x: Tensor, terms: int, constant: bool = True) -> Tensor:
    """Evaluate 1, then sin(n (x + SINE_PHASE)) for n = 1 to terms: (...) -> (..., terms + 1).

    With ``constant=False`` the leading 1 is left out.
    """
    x = x.unsqueeze(-1)
    waves = torch.sin((x + SINE_PHASE) * torch.arange(1, terms + 1, device=x.device))
    return torch.cat([torch.ones_like(x), waves], -1) if constant else waves


def least_squares(design: Tensor, targets: Tensor) -> Tensor:
    """Fit (..., points, terms) basis values to (..., points, curves): -> (..., terms, curves).

    A design of low rank, such as a constant input's, gets the smallest solution on every device.
    """
    cutoff = design.shape[-1] * torch.finfo(design.dtype).eps
    inverse: Tensor = torch.linalg.pinv(design.double(), rtol=cutoff)
    return (inverse @ targets.double()).to(targets.dtype)
