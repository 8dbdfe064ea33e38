import pytest
import torch

from qkzoo import zoo
from qkzoo.kan.functions import FUNCTIONS
from qkzoo.kan.layer import SymbolicEdge


@pytest.fixture
def build(calibrate):
    """Return a model with fitted preprocessing and statistics, and inputs that it tells apart."""

    def build(kind, shape, classes=3, **options):
        torch.manual_seed(0)
        model = kind(input_shape=shape, num_classes=classes, **options)
        inputs = torch.rand(40, *shape) * torch.rand(40, *(1,) * len(shape))
        return calibrate(model, inputs), inputs

    return build


@pytest.fixture
def symbolic_kan(build):
    """A pruned KAN with every symbolic function, one of them twice into the same output."""
    model, inputs = build(zoo.KANClassifier, (30,), hidden=[])
    model.kan.layers[0].mask[:2] = 0
    model.kan.prune(model.features(inputs))
    assert len(model.kan.columns) < 30
    model.kan.layers[0].set_symbolic_edges(
        SymbolicEdge(number % 20, number % 3, name, (0.05, 0.7, 0.05, 0.0))
        for number, name in enumerate([*FUNCTIONS, *["sin"] * 4])
    )
    return model, inputs


@pytest.fixture
def cnn_kan(build):
    """A CNN-KAN that has learnt to tell bright images from dark ones."""
    model, inputs = build(zoo.CNNKAN, (3, 8, 8), 2, channels=[16], num_features=32, hidden=[])
    labels = (inputs.mean((1, 2, 3)) > 0.25).long()
    optimizer = torch.optim.Adam(model.parameters(), 0.01)
    for _ in range(20):
        optimizer.zero_grad()
        model.objective(inputs, labels).backward()
        optimizer.step()
    return model, inputs, labels
