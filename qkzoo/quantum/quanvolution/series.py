"""Evaluates a polynomial in the sines and cosines of pixels and weights, and writes it out."""

from collections import Counter
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from qkzoo.quantum.constant import Constant
from qkzoo.quantum.quanvolution.polynomial import Factor, Monomial, Polynomial


class Series:
    """A sum of monomials in the first ``pixels`` columns. The others make up the coefficients."""

    def __init__(self, polynomial: Polynomial, pixels: int) -> None:
        heads = [tuple(f for f in term if f.column < pixels) for term in polynomial]
        self.monomials = sorted(set(heads))
        self._sums = Constant(
            [
                [value * (head == monomial) for monomial in self.monomials]
                for head, value in zip(heads, polynomial.values(), strict=True)
            ]
        )
        # Each term's other factors, as places in (1, cos w0, sin w0, cos w1, ...).
        tails = [
            [1 + 2 * (f.column - pixels) + (f.function == "sin") for f in term[len(head) :]]
            for term, head in zip(polynomial, heads, strict=True)
        ]
        longest = max(map(len, tails), default=0)
        self._tails = Constant([tail + [0] * (longest - len(tail)) for tail in tails])
        self._fixed = None if longest else [polynomial[monomial] for monomial in self.monomials]

    def __call__(self, waves: Mapping[Factor, Tensor], weights: Tensor) -> Tensor:
        """Sum the terms. Each goes on from the factors that it shares with the one before."""
        total, last = None, Monomial()
        products: list[Tensor] = []
        for monomial, coefficient in zip(self.monomials, self._coefficients(weights), strict=True):
            while monomial[: len(products)] != last[: len(products)]:
                products.pop()
            for factor in monomial[len(products) :]:
                products.append(products[-1] * waves[factor] if products else waves[factor])
            term, last = coefficient * products[-1], monomial
            total = term if total is None else total + term
        return 0 * waves[Factor(0, "cos")] if total is None else total

    def text(self, weights: Tensor) -> str:
        def power(factor: Factor, exponent: int) -> str:
            return f"{factor.function}(pi*x{factor.column})" + f"**{exponent}" * (exponent > 1)

        pairs = zip(self.monomials, map(float, self._coefficients(weights)), strict=True)
        terms = []
        for monomial, coefficient in sorted(pairs, key=lambda term: -abs(term[1])):
            factors = [power(*item) for item in Counter(monomial).items()]
            terms.append("*".join([f"{coefficient:.4g}", *factors]).removeprefix("1*"))
        return " + ".join(terms).replace("+ -", "- ") or "0"

    def _coefficients(self, weights: Tensor) -> Sequence[Tensor | float]:
        if self._fixed is not None:
            return self._fixed
        waves = torch.stack([weights.cos(), weights.sin()], dim=1).flatten()
        factors = torch.cat([weights.new_ones(1), waves])[self._tails.like(weights)]
        return (factors.prod(1, keepdim=True) * self._sums.like(weights)).sum(0).unbind()
