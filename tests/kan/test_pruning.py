import contextlib

import pytest
import torch

from qkzoo.kan import KAN, Penalty


def test_training_then_pruning_finds_the_inputs_that_matter(train):
    x = 2 * torch.rand(400, 6) - 1
    y = torch.sin(3 * x[:, 1:2]) + x[:, 4:5] ** 2
    kan = KAN([6, 5, 1])
    train(kan, x, y, 500, penalty=Penalty(l1=2e-3, entropy=4e-3))
    size = sum(p.numel() for p in kan.parameters())
    kan.prune(x, inputs=0.05, nodes=0.05)
    assert kan.columns.tolist() == [1, 4]
    assert sum(p.numel() for p in kan.parameters()) < size / 2
    assert kan.attribute(x).inputs.nonzero().flatten().tolist() == [1, 4]
    assert train(kan, x, y, 100, lr=0.005) < 5e-3


def test_zero_thresholds_remove_only_what_is_idle(curvy):
    kan, x = curvy([4, [2, 2], 2]), torch.randn(100, 4)
    x[:, 2] = 0.7
    kan.layers[1].mask[[0, 2]] = 0
    y = kan(x)
    kan.prune(x, 0, 0, 0)
    assert kan.width == [3, [1, 1], 2]
    torch.testing.assert_close(kan(x), y)


def test_a_fully_pruned_factor_stays_as_a_constant(curvy):
    kan, x = curvy([2, [0, 1], 1]), torch.randn(100, 2)
    x[:, 1] = 0.5
    kan.layers[0].mask.copy_(torch.eye(2))
    y = kan(x)
    kan.prune(x)
    assert kan.layers[0].live.tolist() == [[True, False]]
    assert y.std() > 1e-3
    torch.testing.assert_close(kan(x), y)


def test_the_fan_in_cap_keeps_each_subnodes_strongest_edges(curvy):
    kan, x = curvy([8, [2, 1], 1]), torch.randn(100, 8)
    strongest = kan.attribute(x).edges[0].topk(2, 0).indices.sort(0).values
    kan.prune(x, 0, 0, 0, fan_in=[2, None])
    sources = kan.columns[kan.layers[0].live.T.nonzero()[:, 1]]
    assert sources.tolist() == strongest.T.flatten().tolist()
    assert kan.layers[1].live.all()


def test_every_output_keeps_a_path_and_no_node_dangles(curvy):
    pruned = 0
    for _ in range(60):
        kan, x = curvy([5, [3, 2], [2, 1], 3]), torch.randn(50, 5)
        scores, (a, b, c) = kan.attribute(x), torch.rand(3).tolist()
        nodes = b * min(level.max().item() for level in scores.nodes[1:-1])
        edges = c * min(layer.max().item() for layer in scores.edges)
        with contextlib.suppress(ValueError):
            kan.prune(x, a * scores.inputs.max().item(), nodes, edges, fan_in=2)
            pruned += 1
        reached = torch.ones(kan.width[0], dtype=torch.bool)
        for layer, after in zip(kan.layers, kan.nodes, strict=True):
            assert layer.live.any(1).all()
            assert layer.live.sum(0).max() <= 2
            fed = (layer.live & reached[:, None]).any(0)
            reached = torch.isin(torch.arange(len(after.arities)), after.owners[fed])
            assert reached.all()
        assert kan(x).shape == (50, 3)
    assert pruned == 60


def test_pruning_twice_and_after_symbolic_fits_tracks_the_columns(curvy):
    kan, x = curvy([5, 2]), torch.randn(80, 5)
    kan.layers[0].mask[0] = 0
    kan.prune(x, 0, 0, 0)
    kan.fit_symbolic(x, ["x", "tanh"])
    x[:, 2] = 1
    y = kan(x)
    kan.prune(x, 0, 0, 0)
    assert kan.columns.tolist() == [1, 3, 4]
    torch.testing.assert_close(kan(x), y)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"inputs": 50}, "inputs=50 would prune every input"),
        ({"nodes": 50}, "nodes=50 would prune every node"),
        ({"edges": 50}, "edges=50 would prune every edge"),
        ({"edges": -1}, "edges must be"),
        ({"fan_in": 0}, "fan_in.*got 0"),
        ({"fan_in": [2]}, "fan_in must be one value or 2"),
    ],
)
def test_bad_thresholds_are_refused_and_change_nothing(curvy, options, message):
    kan, x = curvy([3, 4, 1]), torch.randn(50, 3)
    y = kan(x)
    with pytest.raises(ValueError, match=message):
        kan.prune(x, **options)
    assert torch.equal(kan(x), y)
