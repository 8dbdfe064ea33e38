"""The functions that a symbolic edge c f(a x + b) + d can use, and the module that runs them."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import torch
from torch import Tensor, nn

from qkzoo.errors import InputError

_LIMIT = 1e12  # No function returns more, so inputs far from the fitted range stay finite.


@dataclass(frozen=True)
class Function:
    """One entry of the library.

    Attributes:
        torch: The function, finite on the whole line.
        sympy: The same, given the ``sympy`` module and an expression.
        complexity: The price that a fit pays for choosing it.
        free: Which of a and b change its shape in a way that c and d cannot.
        domain: The open interval that a fit must keep a x + b within, over the data.
        turn: A shift that only changes its sign, if there is one; a fit keeps b within half of it.
    """

    torch: Callable[[Tensor], Tensor]
    sympy: Callable[[Any, Any], Any]
    complexity: int
    free: Literal["", "a", "b", "ab"]
    domain: tuple[float, float] = (-math.inf, math.inf)
    turn: float = 0.0


def _power(exponent: int, complexity: int) -> Function:
    def evaluate(z: Tensor) -> Tensor:
        bound = _LIMIT ** (1 / exponent)
        if exponent > 0:
            return z.clamp(-bound, bound) ** exponent
        return torch.where(z.abs() < bound, bound, z) ** exponent

    domain = (-math.inf if exponent > 0 else 0, math.inf)
    return Function(evaluate, lambda _, z: z**exponent, complexity, "b", domain)


def _size(z: Tensor) -> Tensor:
    return z.abs().clamp(1 / _LIMIT, _LIMIT)


def _abs(sympy: Any, z: Any) -> Any:
    return sympy.Abs(z, evaluate=False)


def _root(halves: int, complexity: int) -> Function:
    return Function(
        lambda z: _size(z) ** (halves / 2),
        lambda sympy, z: sympy.Pow(_abs(sympy, z), sympy.Rational(halves, 2), evaluate=False),
        complexity,
        "b",
        (0, math.inf),
    )


def _smooth(
    function: Callable[[Tensor], Tensor], name: str, complexity: int, turn: float = 0
) -> Function:
    return Function(function, lambda s, z: getattr(s, name)(z), complexity, "ab", turn=turn)


def clip(sympy: Any, z: Any, low: float, high: float) -> Any:
    """Clamp a SymPy expression, without SymPy's slow attempts to compare the arguments."""
    return sympy.Min(sympy.Max(z, low, evaluate=False), high, evaluate=False)


def _inverse(function: Callable[[Tensor], Tensor], name: str) -> Function:
    edge = 1 - 2**-20  # The slope at 1 is infinite.
    return Function(
        lambda z: function(z.clamp(-edge, edge)),
        lambda sympy, z: getattr(sympy, name)(clip(sympy, z, -edge, edge), evaluate=False),
        4,
        "ab",
        (-1, 1),
    )


FUNCTIONS: dict[str, Function] = {
    "0": Function(lambda z: z * 0, lambda sympy, _: sympy.S.Zero, 0, ""),
    "x": Function(lambda z: z, lambda _, z: z, 1, ""),
    "x^2": _power(2, 2),
    "x^3": _power(3, 3),
    "x^4": _power(4, 4),
    "x^5": _power(5, 4),
    "1/x": _power(-1, 2),
    "1/x^2": _power(-2, 3),
    "1/x^3": _power(-3, 4),
    "1/x^4": _power(-4, 4),
    "1/x^5": _power(-5, 5),
    "sqrt": _root(1, 2),
    "sqrt(x)^3": _root(3, 4),
    "1/sqrt(x)": _root(-1, 3),
    "exp": Function(lambda z: z.clamp(max=math.log(_LIMIT)).exp(), lambda s, z: s.exp(z), 2, "a"),
    "log": Function(
        lambda z: _size(z).log(), lambda s, z: s.log(_abs(s, z)), 2, "b", (0, math.inf)
    ),
    "abs": Function(torch.abs, _abs, 3, "b"),
    "sgn": Function(torch.sign, lambda sympy, z: sympy.sign(z, evaluate=False), 3, "b"),
    "sin": _smooth(torch.sin, "sin", 3, math.pi),
    "cos": _smooth(torch.cos, "cos", 3, math.pi),
    "tan": Function(torch.tan, lambda sympy, z: sympy.tan(z), 4, "ab", (-math.pi / 2, math.pi / 2)),
    "tanh": _smooth(torch.tanh, "tanh", 3),
    "arctan": _smooth(torch.atan, "atan", 4),
    "arcsin": _inverse(torch.asin, "asin"),
    "arccos": _inverse(torch.acos, "acos"),
    "arctanh": _inverse(torch.atanh, "atanh"),
    "gaussian": Function(lambda z: (-z * z).exp(), lambda s, z: s.exp(-(z**2)), 3, "ab"),
}


def check_function(name: str) -> None:
    """Refuse a name that is not in the library."""
    if name not in FUNCTIONS:
        raise InputError(f"unknown symbolic function {name!r}; choose from {', '.join(FUNCTIONS)}")


class SymbolicEdges(nn.Module):
    """The edges of a layer that are c f(a x + b) + d for one function f.

    Attributes:
        ends: Each edge's input and output, (edges, 2). Not a buffer, because weight averaging
            would round such indices down.
        affine: Each edge's a, b, c and d, (edges, 4).
    """

    def __init__(self, function: str, ends: Tensor, affine: Tensor) -> None:
        super().__init__()
        check_function(function)
        self.function = function
        self.ends = ends
        self.affine = nn.Parameter(affine)

    def forward(self, columns: Tensor, chosen: Tensor | slice = slice(None)) -> Tensor:
        """Evaluate the chosen edges: (inputs, batch) -> (edges, batch).

        With the batch last, picking an edge's input and adding to its output move whole rows.
        """
        a, b, c, d = self.affine[chosen].to(columns.dtype).split(1, 1)
        x = columns.index_select(0, self.ends.to(columns.device)[chosen, 0])
        edges: Tensor = c * FUNCTIONS[self.function].torch(a * x + b) + d
        return edges

    def get_extra_state(self) -> Tensor:
        return self.ends

    def set_extra_state(self, state: Tensor) -> None:
        self.ends = state.clone()

    def extra_repr(self) -> str:
        return f"edges={len(self.ends)}"
