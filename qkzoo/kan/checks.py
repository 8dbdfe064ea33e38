"""Argument checks that the KAN modules share."""

import math
from collections.abc import Iterable
from contextlib import suppress
from numbers import Integral, Real

from torch import Tensor

from qkzoo.errors import InputError


def whole_number(name: str, value: object, least: int, most: float = math.inf) -> int:
    """Return ``value`` as an int, if it is a whole number within the bounds."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number of at least {least}, got {value!r}")
    if int(value) > most:
        raise InputError(f"{name} must be at most {most:,}, got {value!r}")
    return int(value)


def number_between(name: str, value: object, low: float = 0, high: float = math.inf) -> float:
    """Return ``value`` as a float, if it is finite and within the bounds."""
    if isinstance(value, Real) and math.isfinite(value) and low <= float(value) <= high:
        return float(value)
    bounds = f"of at least {low:g}" if high == math.inf else f"from {low:g} to {high:g}"
    raise InputError(f"{name} must be a finite number {bounds}, got {value!r}")


def interval(name: str, bounds: Iterable[float]) -> tuple[float, float]:
    """Return ``bounds`` as floats, if they are two in ascending order that float32 can hold."""
    with suppress(TypeError, ValueError):
        low, high = map(float, bounds)
        if -1e30 < low < high < 1e30:
            return low, high
    raise InputError(f"{name} must be (low, high), finite and with low < high, got {bounds!r}")


def check_features(x: Tensor, features: int) -> None:
    """Refuse an input whose last axis is not ``features`` long."""
    if not isinstance(x, Tensor):
        raise InputError(f"x must be a tensor, got {type(x).__name__}; use torch.as_tensor")
    if x.ndim == 0 or x.shape[-1] != features:
        raise InputError(f"x must have shape (..., {features}), got {tuple(x.shape)}")


def sample_rows(x: Tensor) -> Tensor:
    """Flatten the data that a model is to be adapted to, into (samples, features)."""
    rows = x.detach().reshape(-1, x.shape[-1])
    if len(rows) == 0:
        raise InputError(f"x must hold at least one sample, got shape {tuple(x.shape)}")
    if not rows.isfinite().all():
        raise InputError("x holds NaN or infinite values; remove or impute them")
    return rows
