"""Writes a KAN out as SymPy expressions and as LaTeX."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from qkzoo.errors import InputError
from qkzoo.kan.bases import SINE_PHASE, bspline
from qkzoo.kan.checks import whole_number
from qkzoo.kan.functions import FUNCTIONS, clip
from qkzoo.kan.grids import cell_points
from qkzoo.kan.layer import KANLayer
from qkzoo.kan.structure import Structure

Expr = Any  # SymPy takes a while to import, so it is imported on use.

_MOST_TERMS = 50_000  # SymPy takes about a millisecond for each, and as long again to print it.
_TEXT = {character: "\\" + character for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
}


@dataclass(frozen=True)
class Formula:
    """A KAN in closed form. Edges that are not symbolic are written out in full.

    Attributes:
        symbols: One for each original column, bearing its name.
        hidden: Each hidden node's symbol, and its expression in the symbols of the level before.
        outputs: Each output's expression, likewise.
        named: Whether the names are the user's, which LaTeX sets as text.
    """

    symbols: tuple[Expr, ...]
    hidden: tuple[tuple[Expr, Expr], ...]
    outputs: tuple[Expr, ...]
    named: bool

    @classmethod
    def of(
        cls, kan: Structure, names: Sequence[str] | None, mean: Tensor | None, std: Tensor | None
    ) -> "Formula":
        """Do ``KAN.formula``."""
        import sympy

        terms = sum(
            int(layer.mask.count_nonzero()) * layer.coef.shape[1] + len(layer.symbolic_edges())
            for layer in kan.layers
        )
        if terms > _MOST_TERMS:
            raise InputError(
                f"this model's formula has {terms:,} terms, and at most {_MOST_TERMS:,} are "
                "written out; use prune and fit_symbolic first"
            )
        named, names = names is not None, kan.column_names(names)
        if len(set(names)) < len(names):
            raise InputError(f"names must all differ, got {names!r:.200}")
        symbols = tuple(map(sympy.Symbol, names))
        means, stds = _numbers("mean", mean, len(names), 0), _numbers("std", std, len(names), 1)
        if constant := [i for i in kan.columns.tolist() if stds[i] == 0]:
            raise InputError(f"std is 0 for column {constant[0]}; give a constant column 1")
        level = [(symbols[i] - means[i]) / stds[i] for i in kan.columns.tolist()]

        letter = "h"
        while any(name.startswith(f"{letter}_") for name in names):
            letter += "h"
        hidden: list[tuple[Expr, Expr]] = []
        for depth, (layer, nodes) in enumerate(zip(kan.layers, kan.nodes, strict=True)):
            if depth:
                labels = [sympy.Symbol(f"{letter}_{depth}_{n + 1}") for n in range(len(level))]
                hidden += zip(labels, level, strict=True)
                level = labels
            subnodes = iter(_subnodes(sympy, layer, level))
            level = [sympy.Mul(*(next(subnodes) for _ in range(n))) for n in nodes.arities]
            for node, shift in enumerate(nodes.shift.tolist(), nodes.sums):
                level[node] += shift or 0
        return cls(symbols, tuple(hidden), tuple(level), named)

    def sympy(self) -> list[Expr]:
        """Return each output as one expression in ``symbols``."""
        import sympy

        known: dict[Expr, Expr] = {}
        with sympy.evaluate(False):  # Simplifying nested Min and Max can take minutes.
            for symbol, expression in self.hidden:
                known[symbol] = expression.xreplace(known)
            return [output.xreplace(known) for output in self.outputs]

    def lines(self, digits: int = 9) -> list[tuple[Expr, Expr]]:
        """Return the hidden nodes, then the outputs, as (symbol, expression), with numbers rounded.

        Nine significant digits hold a float32 exactly.
        """
        import sympy

        digits, letter = whole_number("digits", digits, 1), "y"
        while any(symbol.name.split("_")[0] == letter for symbol in self.symbols):
            letter += "y"
        outputs = [(sympy.Symbol(f"{letter}_{n}"), e) for n, e in enumerate(self.outputs, 1)]
        lines = []
        for symbol, expression in [*self.hidden, *outputs]:
            short = {n: sympy.Float(n, digits) for n in expression.atoms(sympy.Float)}
            with sympy.evaluate(False):
                lines.append((symbol, expression.xreplace(short)))
        return lines

    def latex(self, digits: int = 9) -> str:
        """Return an ``aligned`` environment, with a line for each hidden node and output."""
        import sympy

        spelled = {symbol: latex_node(symbol.name) for symbol, _ in self.hidden}
        if self.named:
            spelled |= {symbol: latex_text(symbol.name) for symbol in self.symbols}
        lines = [
            " &= ".join(sympy.latex(side, symbol_names=spelled) for side in line)
            for line in self.lines(digits)
        ]
        return "\\begin{aligned}\n" + " \\\\\n".join(lines) + "\n\\end{aligned}"

    def __str__(self) -> str:
        return "\n".join(f"{symbol} = {expression}" for symbol, expression in self.lines())


def latex_text(text: str) -> str:
    """Set a user's text in a LaTeX formula, so that none of it is a command."""
    printable = "".join(each if each.isprintable() else " " for each in text)
    return rf"\text{{{printable.translate(str.maketrans(_TEXT))}}}"


def latex_node(name: str) -> str:
    """Set a hidden node's name, such as h_1_2."""
    letter, depth, node = name.split("_")
    return f"{letter}_{{{depth},{node}}}"


def _numbers(name: str, values: Tensor | None, count: int, default: int) -> list[float]:
    if values is None:
        return [default] * count
    numbers: list[float] = torch.as_tensor(values, dtype=torch.float64).flatten().tolist()
    if len(numbers) != count:
        raise InputError(f"{name} must have {count} entries, one a column, got {len(numbers)}")
    return numbers


def _subnodes(sympy: Any, layer: KANLayer, inputs: list[Expr]) -> list[Expr]:
    terms = [[bias] for bias in layer.bias.tolist()]
    for edge in layer.symbolic_edges():
        a, b, c, d = edge.affine
        terms[edge.output] += [
            c * FUNCTIONS[edge.function].sympy(sympy, a * inputs[edge.input] + b),
            d,
        ]
    for i, o in layer.mask.nonzero().tolist():
        x, mask = inputs[i], float(layer.mask[i, o])
        coef = layer.coef[i, :, o].detach().cpu().double() * mask * layer.scale_spline[i, o].item()
        # x sigmoid(x), in a form that cannot overflow.
        terms[o].append(mask * layer.scale_base[i, o].item() / 2 * x * (1 + sympy.tanh(x / 2)))
        if layer.basis == "bspline":
            terms[o] += _spline(sympy, x, layer.knots[i].cpu().double(), coef, layer.k)
        elif layer.basis == "chebyshev":
            angle = sympy.acos(sympy.tanh(x))  # As powers, high degrees would cancel every digit.
            terms[o] += [c * sympy.cos(n * angle) for n, c in enumerate(coef.tolist())]
        else:
            waves = [1, *(sympy.sin(n * (x + SINE_PHASE)) for n in range(1, len(coef)))]
            terms[o] += [c * wave for c, wave in zip(coef.tolist(), waves, strict=True)]
    return [sympy.Add(*parts) for parts in terms]


def _spline(sympy: Any, x: Expr, knots: Tensor, coef: Tensor, k: int) -> list[Expr]:
    """Write a spline as the sum of what it gains across each cell, and at each jump.

    ``Piecewise`` and ``Heaviside`` would be plainer, but SymPy takes minutes to expand them.
    """
    cells = knots.unique()
    values = bspline(cell_points(cells[None], k), knots[None], k).squeeze(2) @ coef
    fractions = cell_points(cells.new_tensor([[0, 1]]), k).flatten()
    polynomials = torch.linalg.solve(torch.vander(fractions, increasing=True), values.T).T
    pad = cells.new_zeros(1)
    jumps = torch.cat([polynomials[:, 0], pad]) - torch.cat([pad, polynomials.sum(1)])
    terms = [
        jump * clip(sympy, sympy.sign(x - knot, evaluate=False) + 1, 0, 1)
        for knot, jump in zip(cells.tolist(), jumps.tolist(), strict=True)
        if abs(jump) > 1e-9 * coef.abs().max()
    ]
    for low, size, row in zip(
        cells.tolist(), cells.diff().tolist(), polynomials.tolist(), strict=False
    ):
        across = clip(sympy, (x - low) / size, 0, 1)
        terms += [factor * across**power for power, factor in enumerate(row) if power]
    return terms
