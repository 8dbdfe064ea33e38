import pytest
import torch

from qkzoo.kan import KAN, Penalty, bspline, grids, least_squares


def error(model, x, y):
    return (model(x) - y).square().mean().sqrt().item()


@pytest.mark.parametrize("spread", [0.3, 1.0, 3.0])
def test_a_grid_update_keeps_the_function_as_closely_as_pykans(curvy, spread):
    kan, x = curvy([4, [3, 1], 2]), spread * torch.randn(500, 4)
    theirs, y = kan.to_pykan(), kan(x)
    theirs.update_grid(x)
    kan.update_grid(x)
    torch.testing.assert_close(kan.layers[0].knots, theirs.act_fun[0].grid.data)
    assert error(kan, x, y) <= 1.01 * error(theirs, x, y) + 1e-6


@pytest.mark.parametrize("grid", [3, 8, 20])
@pytest.mark.parametrize("updated", [False, True])
def test_refinement_keeps_the_function_as_closely_as_pykans(curvy, grid, updated):
    kan, x = curvy([4, 3, 2]), torch.randn(500, 4)
    if updated:
        kan.update_grid(x)
    theirs, y = kan.to_pykan(), kan(x)
    theirs(x)
    kan.refine(x, grid)
    assert [layer.grid for layer in kan.layers] == [grid, grid]
    assert error(kan, x, y) <= 1.01 * error(theirs.refine(grid), x, y) + 1e-6


@pytest.mark.parametrize("basis", ["bspline", "chebyshev", "sine"])
def test_doubling_the_grid_is_exact_even_away_from_the_data(curvy, basis):
    kan, x = curvy([3, 4, 2], basis=basis), 2 * torch.randn(500, 3)
    y = kan(x)
    kan.refine(x[:2], 10)
    assert kan.layers[1].grid == 10
    torch.testing.assert_close(kan(x), y)


@pytest.mark.parametrize("uniformity", [0, 0.02, 1])
@pytest.mark.parametrize("samples", [1, 3, 300])
def test_constant_dead_and_far_inputs_stay_finite(curvy, samples, uniformity):
    kan, x = curvy([6, [3, 1], 2]), torch.randn(samples, 6)
    x[:, 0], x[:, 1], x[:, 2] = 0, 1e4 + 1e-3 * x[:, 1], (x[:, 2] - 1.5).relu()
    x[:, 3], x[:, 4] = x[:, 3] > 0, 1e-20 * x[:, 4]
    kan.layers[0].mask[:, 0] = 0
    x_far = torch.cat([x, 1e6 * torch.randn(5, 6)]).requires_grad_()
    constant_edges = kan.layers[0].edge_outputs(x)[:, 0]
    kan.update_grid(x, uniformity)
    kan.refine(x, 9)
    torch.testing.assert_close(kan.layers[0].edge_outputs(x)[:, 0], constant_edges)
    y, value = kan.forward_with_penalty(x_far, Penalty(1, 1, 1, 1))
    grads = torch.autograd.grad(y.mean() + value, [x_far, *kan.parameters()])
    assert all(tensor.isfinite().all() for tensor in (y, value, *grads))
    assert max(layer.coef.abs().max() for layer in kan.layers) < 1e3


@pytest.mark.parametrize("k", [0, 1, 3, 12])
def test_a_refit_is_the_weighted_least_squares_one(curvy, k):
    (layer,), x = curvy([3, 2], k=k).double().layers, torch.randn(200, 3).double()
    knots, coef = layer.knots.clone(), layer.coef.detach().clone()
    layer.update_grid(x)
    extra = grids.cell_points(layer.knots, k).flatten(0, 1)
    weight = torch.tensor([1 / len(x)] * len(x) + [grids._PRIOR / len(extra)] * len(extra))
    before, design = (
        bspline(torch.cat([x, extra]), each, k).transpose(0, 1) * weight.double().sqrt()[:, None]
        for each in (knots, layer.knots)
    )
    torch.testing.assert_close(layer.coef, least_squares(design, before @ coef), rtol=0, atol=1e-5)


def test_an_update_keeps_the_parameters_that_an_optimiser_holds():
    kan = KAN([2, 1])
    coef = kan.layers[0].coef
    kan.update_grid(torch.randn(50, 2))
    assert kan.layers[0].coef is coef


@pytest.mark.parametrize(
    ("x", "message"),
    [(torch.full((4, 2), torch.nan), "NaN"), (torch.ones(0, 2), "at least one sample")],
)
def test_unusable_data_is_refused(x, message):
    with pytest.raises(ValueError, match=message):
        KAN([2, 1]).update_grid(x)
