import re

import pytest
from torch import nn

from qkzoo.export.capture import COMPUTED_IN_FLOAT, STORED_IN_INT8
from qkzoo.kan import KANLayer
from qkzoo.layers.mlp import MLP
from qkzoo.layers.preprocessing.components import PCA, Rescale
from qkzoo.layers.qkan.circuits import ChebyshevEdges
from qkzoo.layers.readout import Readout
from qkzoo.quantum import QuantumLayer, Quanvolution


@pytest.mark.parametrize(
    ("kinds", "in_float", "stored_in_int8"),
    [
        ([KANLayer, PCA], True, True),
        ([QuantumLayer, Quanvolution, Rescale, Readout, ChebyshevEdges], True, False),
        ([MLP, nn.Linear], False, False),
    ],
)
def test_int8_finds_its_layers_wherever_they_are_defined(kinds, in_float, stored_in_int8):
    for path in (f"{kind.__module__}.{kind.__name__}" for kind in kinds):
        assert bool(re.search(COMPUTED_IN_FLOAT, path)) == in_float, path
        assert bool(re.search(STORED_IN_INT8, path)) == stored_in_int8, path
