"""Rewrites a formula of a table's encoded features in terms of the table's own numbers."""

from dataclasses import replace
from typing import Any

from qkzoo.kan import Formula
from qkzoo.kan.functions import clip
from qkzoo.layers.preprocessing.table import Scale, TableEncoder


def in_own_units(formula: Formula, encoder: TableEncoder, limits: bool) -> Formula:
    """Without ``limits``, the result holds over each column's usual range only."""
    import sympy

    used = set().union(
        *(e.free_symbols for e in (*dict(formula.hidden).values(), *formula.outputs))
    )
    encoded = {
        symbol: _encoded(sympy, symbol, scale, limits)
        for k, scale in encoder.numbers.items()
        if (symbol := formula.symbols[k]) in used
    }
    with sympy.evaluate(False):  # Multiplied out, a large offset would need twice the digits.
        hidden = tuple((name, value.xreplace(encoded)) for name, value in formula.hidden)
        outputs = tuple(value.xreplace(encoded) for value in formula.outputs)
    return replace(formula, hidden=hidden, outputs=outputs)


def _encoded(sympy: Any, x: Any, scale: Scale, limits: bool) -> Any:
    usual = clip(sympy, x, scale.low, scale.high) if limits else x
    offset = int(scale.offset) if scale.offset.is_integer() else scale.offset  # never rounded
    value = usual - offset if offset else usual
    if limits and (scale.least, scale.most) != (scale.low, scale.high):
        beyond = clip(sympy, x, scale.least, scale.most) - usual
        value += scale.room * beyond / (scale.room + sympy.Abs(beyond, evaluate=False))
    return value if scale.unit == 1 else sympy.Mul(value, 1 / scale.unit, evaluate=False)
