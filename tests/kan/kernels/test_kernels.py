"""The CPU kernels against the torch definition, which the other tests check against pykan."""

import pytest
import torch

from qkzoo.kan import KANLayer, Penalty, layer
from qkzoo.kan.kernels import fused


def random_layer(inputs, outputs, grid, k, dtype):
    module = KANLayer(inputs, outputs, grid, k).to(dtype)
    with torch.no_grad():
        for tensor in (*module.parameters(), module.bias):
            tensor.normal_()
        module.knots.copy_(torch.rand_like(module.knots).add(0.1).cumsum(1))
        module.knots.sub_(module.knots.mean(1, keepdim=True)).div_(module.knots.std())
        module.knots[0, 1] = module.knots[0, 0] if grid + 2 * k > 1 else module.knots[0, 1]
        module.mask.bernoulli_(0.8)
    return module


def results(module, x, weights):
    y, value = module.forward_with_penalty(x, weights)
    loss = (y * torch.linspace(-1, 2, y.numel()).view_as(y)).sum() - 0.7 * value
    return y, value, *torch.autograd.grad(loss, [x, *module.parameters()])


def assert_paths_agree(monkeypatch, module, x, weights, tolerance):
    fast = results(module, x, weights)
    monkeypatch.setattr(layer, "can_fuse", lambda *_: False)
    for ours, reference in zip(fast, results(module, x, weights), strict=True):
        scale = reference.abs().max().item() if reference.numel() else 0
        torch.testing.assert_close(ours, reference, rtol=0, atol=tolerance * (scale + 1e-3))


@pytest.mark.parametrize("weights", [Penalty(), Penalty(0.3, 2, 0.5, 0.7), Penalty(coef_diff=1)])
@pytest.mark.parametrize(
    ("batch", "inputs", "outputs", "grid", "k"),
    [
        (1, 1, 1, 1, 3),
        (0, 2, 3, 5, 3),
        (7, 3, 8, 5, 3),
        (256, 5, 9, 40, 3),
        (601, 9, 70, 3, 3),
        (33, 4, 3, 4, 0),
        (33, 4, 17, 6, 5),
    ],
)
def test_values_and_gradients_match_torch(monkeypatch, weights, batch, inputs, outputs, grid, k):
    module = random_layer(inputs, outputs, grid, k, torch.float64)
    x = 1.5 * torch.randn(batch, inputs, dtype=torch.float64)
    x[3:6] = module.knots[:, [0, k, -1]].T[: len(x[3:6])]  # Exactly on knots.
    assert_paths_agree(monkeypatch, module, x.requires_grad_(), weights, 1e-10)


@pytest.mark.parametrize(("batch", "outputs", "grid", "k"), [(601, 70, 3, 3), (256, 49, 40, 0)])
def test_a_wide_layer_that_takes_samples_in_pairs_matches_torch(
    monkeypatch, batch, outputs, grid, k
):
    module = random_layer(3, outputs, grid, k, torch.float64)
    x = 1.5 * torch.randn(batch, 3, dtype=torch.float64)
    x[:, 0] = 0.1  # All in one cell.
    assert_paths_agree(monkeypatch, module, x.requires_grad_(), Penalty(), 1e-10)


def test_threads_share_out_the_inputs_without_changing_the_result(monkeypatch):
    threads = torch.get_num_threads()
    torch.set_num_threads(3)
    try:
        assert 3 * fused._WORK_PER_THREAD < 700 * 23 * 27
        module, x = random_layer(23, 27, 5, 3, torch.float32), torch.randn(700, 23)
        assert_paths_agree(monkeypatch, module, x.requires_grad_(), Penalty(1, 1, 1, 1), 2e-5)
    finally:
        torch.set_num_threads(threads)


def test_constant_and_far_inputs_agree_too(monkeypatch):
    module = random_layer(4, 5, 5, 3, torch.float64)
    module.knots[3] = 0.5  # As pykan's grid update leaves a constant input's.
    x = torch.randn(300, 4, dtype=torch.float64)
    x[:, 0], x[:, 1], x[:, 3] = 0.37, 1e3 * x[:, 1], 0.5
    assert_paths_agree(monkeypatch, module, x.requires_grad_(), Penalty(1, 1, 1, 1), 1e-10)


def test_edge_deviations_are_accurate_far_from_zero():
    module, x = KANLayer(2, 3), 100 + 0.1 * torch.randn(20_000, 2)
    expected = module.edge_outputs(x.double()).std(0).float()
    torch.testing.assert_close(module.edge_std(x), expected, rtol=1e-4, atol=0)


def test_second_derivatives_are_right():
    module = random_layer(2, 3, 4, 3, torch.float64)
    x = torch.randn(5, 2, dtype=torch.float64, requires_grad=True)

    def function(x, *_):  # The parameters are perturbed in place.
        return module.forward_with_penalty(x, Penalty(1, 1, 1, 1))

    assert torch.autograd.gradgradcheck(function, (x, *module.parameters()), fast_mode=True)
    grads = [torch.autograd.grad(sum(function(x)).sum(), x, create_graph=g) for g in (True, False)]
    torch.testing.assert_close(*grads)


def test_strided_inputs_and_gradients_and_in_place_outputs_work():
    module, x = KANLayer(4, 3), torch.randn(8, 20).T[::2, ::2].requires_grad_()
    dense = x.detach().contiguous().requires_grad_()
    module(x).mul_(2).T.sum().backward()
    (2 * module.edge_outputs(dense)).sum().backward()
    torch.testing.assert_close(x.grad, dense.grad)


def test_saved_memory_does_not_grow_with_the_outputs():
    def saved_per_sample(outputs):
        module, sizes = KANLayer(16, outputs), []
        with torch.autograd.graph.saved_tensors_hooks(lambda t: sizes.append(t.shape), lambda _: _):
            module.forward_with_penalty(torch.randn(1000, 16), Penalty(1, 1, 1, 1))
        return sum(size.numel() for size in sizes if 1000 in size) / 1000

    assert 0 < saved_per_sample(2) == saved_per_sample(200) == 16


def test_tensors_of_clashing_shapes_never_reach_the_kernel():
    module = KANLayer(4, 3)
    module.mask = torch.ones(2, 3)
    with pytest.raises(ValueError, match="do not fit together"):
        module(torch.ones(5, 4))


def test_a_parametrised_weight_is_used_and_trained():
    module, x = KANLayer(4, 3), torch.randn(5, 4)
    y = module(x)
    torch.nn.utils.parametrizations.weight_norm(module, "coef")
    torch.testing.assert_close(module(x), y)
    module(x).sum().backward()
    assert all(parameter.grad.any() for parameter in module.parameters())
