"""Shortens a KAN without hidden levels to the few symbolic terms that classify best.

Attribution rates each edge alone, so among correlated inputs it keeps several that say the same.
This is stepwise logistic regression instead. The candidates are each input itself, and the
functions that fit the KAN's curves. A term stays if the log-likelihood that it adds to the others
exceeds a price for each of its numbers.

With the other classes' outputs held fixed, a softmax is a logistic regression of one class against
the rest, with an offset. So the outputs take turns, and every fit is a small one.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from qkzoo.kan.functions import FUNCTIONS
from qkzoo.kan.layer import KANLayer, SymbolicEdge
from qkzoo.kan.structure import Structure
from qkzoo.kan.symbolic.fitting import fit_edges

_CURVES = 128  # The strongest curves, which propose functions.
_SHORTLIST = 4  # Candidates that are fitted in full, of those that a score test likes best.
_REVISIONS = 2  # Passes in which each term may be dropped or exchanged.
_RIDGE = 0.3  # On the coefficients of standardised terms. It keeps separable classes finite.
_NEWTON_STEPS = 30


@dataclass(frozen=True)
class _Candidate:
    """The term function(a x + b) of one input."""

    input: int
    function: str
    a: float = 1.0
    b: float = 0.0


@dataclass(frozen=True)
class _Fit:
    """One output, as a sum of standardised candidates."""

    chosen: list[int]
    coefficients: Tensor  # the constant, then one for each of the chosen
    outputs: Tensor  # (samples,)
    cost: float  # the negative log-likelihood, with the ridge and the terms' prices


@dataclass(frozen=True)
class _Regression:
    """The logistic regression of one class against the rest."""

    values: Tensor  # (samples, candidates), standardised
    inputs: Tensor  # (candidates,)
    prices: Tensor  # (candidates,)
    weights: Tensor  # (samples,)
    target: Tensor  # (samples,) 1 for the class, else 0
    offset: Tensor  # (samples,) what the other classes' outputs add to its log-odds

    def fit(self, chosen: list[int], start: Tensor) -> _Fit:
        """Minimise the cost by Newton's method, halving a step that overshoots."""
        design, beta = self._design(chosen), start
        loss = self._loss(design, beta)
        for _ in range(_NEWTON_STEPS):
            residual, curvature = self._derivatives(design @ beta)
            gradient = residual @ design + _ridge(beta) * beta
            hessian = (design.T * curvature) @ design + _ridge(beta).diag()
            step = torch.linalg.solve(hessian, gradient)
            if step @ gradient < 1e-4:
                break
            while (lower := self._loss(design, beta - step)) > loss:
                step /= 2
            beta, loss = beta - step, lower
        return _Fit(chosen, beta, design @ beta, loss + float(self.prices[chosen].sum()))

    def extensions(self, fit: _Fit) -> list[_Fit]:
        """Fit the most promising ways to add a term, of an input that has none yet."""
        design = self._design(fit.chosen)
        residual, curvature = self._derivatives(fit.outputs)
        weighted = design.T * curvature
        overlap, hessian = weighted @ self.values, weighted @ design
        known = overlap * torch.linalg.solve(hessian + _ridge(fit.coefficients).diag(), overlap)
        information = curvature @ self.values.square() - known.sum(0) + _RIDGE
        gain = (residual @ self.values).square() / (2 * information) - self.prices
        free = (~torch.isin(self.inputs, self.inputs[fit.chosen])).nonzero()[:, 0]
        best = free[gain[free].argsort(descending=True, stable=True)[:_SHORTLIST]]
        start = F.pad(fit.coefficients, (0, 1))
        return [self.fit([*fit.chosen, candidate], start) for candidate in best.tolist()]

    def grown(self, fit: _Fit) -> _Fit:
        """Add the best term, if it is worth its price."""
        return min([fit, *self.extensions(fit)], key=lambda each: each.cost)

    def revised(self, fit: _Fit) -> _Fit:
        """Drop or exchange each term in turn, where that lowers the cost."""
        for term in fit.chosen:
            kept = torch.tensor([True, *(each != term for each in fit.chosen)])
            others = [each for each in fit.chosen if each != term]
            trial = self.grown(self.fit(others, fit.coefficients[kept]))
            fit = trial if trial.cost < fit.cost else fit
        return fit

    def _design(self, chosen: list[int]) -> Tensor:
        return F.pad(self.values[:, chosen], (1, 0), value=1)

    def _loss(self, design: Tensor, beta: Tensor) -> float:
        odds = design @ beta + self.offset
        errors = F.binary_cross_entropy_with_logits(odds, self.target, reduction="none")
        return float(errors @ self.weights + _ridge(beta) @ beta.square() / 2)

    def _derivatives(self, outputs: Tensor) -> tuple[Tensor, Tensor]:
        """Return the loss's first and second derivative by each sample's output."""
        p = (outputs + self.offset).sigmoid()
        return self.weights * (p - self.target), self.weights * p * (1 - p)


@torch.no_grad()
def select_terms(
    kan: Structure,
    x: Tensor,
    labels: Tensor,
    weights: Tensor,
    terms: int,
    functions: Sequence[str],
    price: float,
) -> None:
    """Replace all edges of a one-layer KAN by at most ``terms`` symbolic ones for each output.

    Args:
        kan: Its outputs are logits; a single one is the log-odds of class 1.
        x: Training inputs.
        labels, weights: Each sample's class, and its weight in the likelihood.
        functions: The names of those that a term may apply to its input.
        price: The log-likelihood that each number of a term has to add.
    """
    (layer,), inputs = kan.layers, next(kan.layer_inputs(x)).double()
    candidates = _candidates(layer, inputs, functions)
    values = torch.stack(
        [FUNCTIONS[c.function].torch(c.a * inputs[:, c.input] + c.b) for c in candidates], 1
    )
    std, mean = torch.std_mean(values, 0, correction=0)
    std = std.where(std > 1e-6, math.inf)  # A constant then adds nothing.
    values = (values - mean) / std
    sources = torch.tensor([each.input for each in candidates])
    prices = price * torch.tensor([1 + len(FUNCTIONS[c.function].free) for c in candidates])

    classes = [1] if layer.out_features == 1 else list(range(layer.out_features))
    logits = values.new_zeros(len(values), classes[-1] + 1)
    fits = {k: _Fit([], values.new_zeros(1), logits[:, k], math.inf) for k in classes}

    def regression(k: int) -> _Regression:
        rest = logits.index_fill(1, torch.tensor(k), -math.inf).logsumexp(1)
        return _Regression(values, sources, prices, weights.double(), (labels == k).double(), -rest)

    for turn in range(terms + _REVISIONS):
        for k in classes:
            problem = regression(k)
            fit = problem.fit(fits[k].chosen, fits[k].coefficients)
            fits[k] = problem.grown(fit) if turn < terms else problem.revised(fit)
            logits[:, k] = fits[k].outputs
    if not any(fit.chosen for fit in fits.values()):  # A KAN needs an edge, however weak.
        k = classes[-1]
        fits[k] = min(regression(k).extensions(fits[k]), key=lambda each: each.cost)

    edges, biases = [], []
    for output, fit in enumerate(fits.values()):
        slopes = fit.coefficients[1:] / std[fit.chosen]
        biases.append(fit.coefficients[0] - slopes @ mean[fit.chosen])
        for term, c in zip((candidates[n] for n in fit.chosen), slopes.tolist(), strict=True):
            edges.append(SymbolicEdge(term.input, output, term.function, (term.a, term.b, c, 0)))
    layer.assign(mask=torch.zeros_like(layer.mask), bias=torch.stack(biases))
    layer.set_symbolic_edges(edges)
    used = layer.live.any(1).nonzero()[:, 0]
    layer.keep(used, torch.arange(layer.out_features))
    kan.columns = kan.columns[used]


def _candidates(layer: KANLayer, inputs: Tensor, functions: Sequence[str]) -> list[_Candidate]:
    """List each input itself, then each function as it fits each of the strongest curves."""
    candidates = [_Candidate(i, "x") for i in range(layer.in_features)]
    ordered = inputs.sort(0).values
    bends = (ordered.diff(dim=0) != 0).sum(0) > 1  # A line goes through any two values.
    strength = (layer.edge_std(inputs) * bends[:, None]).flatten()
    strongest = strength.argsort(descending=True, stable=True)[:_CURVES]
    strongest = strongest[strength[strongest] > 0].sort().values
    names = [name for name in functions if FUNCTIONS[name].free]
    if names and len(strongest):
        ends = torch.stack(torch.unravel_index(strongest, layer.mask.shape), 1)
        for name, affines in zip(names, fit_edges(layer, ordered, ends, names)[0], strict=True):
            rows = zip(ends[:, 0].tolist(), affines.tolist(), strict=True)
            candidates += [_Candidate(i, name, a, b) for i, (a, b, _, _) in rows]
    return candidates


def _ridge(coefficients: Tensor) -> Tensor:
    """Return each coefficient's penalty. The constant's only keeps an absent class finite."""
    return F.pad(torch.full_like(coefficients[1:], _RIDGE), (1, 0), value=1e-3)
