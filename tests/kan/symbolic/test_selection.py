import pytest
import torch
from torch.nn import functional as F

from qkzoo.kan import KAN
from qkzoo.kan.symbolic.selection import select_terms


@pytest.fixture
def x():
    torch.manual_seed(0)
    return torch.randn(2000, 6)


def selected(kan, x, labels, terms=6, functions=(), weights=None):
    weights = torch.ones(len(x)) if weights is None else weights
    select_terms(kan, x, labels, weights, terms, functions, price=5)
    edges = kan.layers[0].symbolic_edges()
    assert not kan.layers[0].mask.any()
    return sorted((int(kan.columns[e.input]), e.output, e.function) for e in edges)


def test_it_finds_the_true_terms_and_their_sizes_among_copies_and_noise(x):
    x[:, 5] = x[:, 0]
    odds = 2 * x[:, 0] + x[:, 2] ** 2 - 1
    labels, kan = torch.bernoulli(odds.sigmoid()), KAN([6, 1], grid=3, grid_range=(-3, 3))
    optimizer = torch.optim.Adam(kan.parameters(), 0.05)
    for _ in range(60):
        F.binary_cross_entropy_with_logits(kan(x)[:, 0], labels).backward()
        optimizer.step()
        optimizer.zero_grad()
    terms = selected(kan, x, labels.long(), functions=["x^2", "tanh"])
    assert sorted((i % 5, name) for i, _, name in terms) == [(0, "x"), (2, "x^2")]
    assert (kan(x)[:, 0] - odds).abs().mean() < 0.2


def test_an_early_choice_gives_way_to_a_better_pair(x):
    x[:, 2] = x[:, 0] + x[:, 1] + 0.7 * x[:, 2]  # Alone, it says the most.
    labels = (x[:, 0] + x[:, 1] > 0).long()
    assert selected(KAN([6, 1]), x, labels, terms=1) == [(2, 0, "x")]
    assert selected(KAN([6, 1]), x, labels, terms=2) == [(0, 0, "x"), (1, 0, "x")]


def test_each_of_several_classes_gets_its_own_terms(x):
    labels, kan = torch.multinomial((3 * x[:, :4]).softmax(1), 1)[:, 0], KAN([6, 4])
    assert selected(kan, x, labels, terms=1) == [(k, k, "x") for k in range(4)]
    assert (kan(x).softmax(1) - (3 * x[:, :4]).softmax(1)).abs().mean() < 0.02


def test_noise_leaves_one_weak_term_and_weights_set_the_constant(x):
    labels, kan = (torch.rand(len(x)) < 0.1).long(), KAN([6, 1])
    assert len(selected(kan, x, labels, weights=(1 + 8 * labels) / 9)) == 1
    assert kan(x).abs().mean() < 0.25
