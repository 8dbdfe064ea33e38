"""Kolmogorov-Arnold networks as plain torch modules, with pruning and symbolic fits."""

from qkzoo.kan.attribution import Attribution
from qkzoo.kan.bases import bspline, chebyshev, least_squares, sine
from qkzoo.kan.functions import FUNCTIONS
from qkzoo.kan.layer import Basis, KANLayer, SymbolicEdge
from qkzoo.kan.network import KAN
from qkzoo.kan.penalty import Penalty
from qkzoo.kan.symbolic.fitting import EdgeFit
from qkzoo.kan.symbolic.formula import Formula

__all__ = [
    "FUNCTIONS",
    "KAN",
    "Attribution",
    "Basis",
    "EdgeFit",
    "Formula",
    "KANLayer",
    "Penalty",
    "SymbolicEdge",
    "bspline",
    "chebyshev",
    "least_squares",
    "sine",
]
