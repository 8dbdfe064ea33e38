import pytest
import torch

from qkzoo.kan import FUNCTIONS, KAN, SymbolicEdge


def single_edge(function, affine):
    kan = KAN([1, 1])
    kan.layers[0].mask.zero_()
    kan.layers[0].set_symbolic_edges([SymbolicEdge(0, 0, function, affine)])
    return kan


@pytest.mark.parametrize("name", FUNCTIONS)
def test_each_function_is_recovered_and_stays_finite_everywhere(name):
    bounded = FUNCTIONS[name].domain[1] < 2
    positive = FUNCTIONS[name].domain[0] == 0
    affine = (-0.2, 0.7) if bounded else (-0.7, 6.0) if positive else (-1.3, 4.2)
    kan, x = single_edge(name, (*affine, 1.7, 0.01)), 1 + 6 * torch.rand(400, 1)
    y = kan(x)
    (fit,) = kan.fit_symbolic(x, [name], edges=[(0, 0, 0)])
    assert fit.r2 > (0.95 if name == "sgn" else 1 - 1e-6)
    assert (kan(x) - y).square().mean() <= 1.01 * (1 - fit.r2) * y.var() + 1e-10 * y.square().max()

    far = torch.tensor([[-1e6], [-1], [0], [1], [1e6]], requires_grad=True)
    y = single_edge(name, (1, 0, 1, 0))(far)
    assert y.isfinite().all()
    assert torch.autograd.grad(y.sum(), far)[0].isfinite().all()


def test_a_trained_model_gives_up_its_formula_and_fine_tunes(train):
    x = 2 * torch.rand(500, 4) - 1
    y = torch.sin(4 * x[:, :1]) + x[:, 1:2] ** 2 + (1.5 * x[:, 2:3]).exp() - x[:, 3:]
    kan = KAN([4, 1], grid=8)
    train(kan, x, y, 800, lr=0.05)
    fits = kan.fit_symbolic(x)
    assert [fit.function.replace("cos", "sin") for fit in fits] == ["sin", "x^2", "exp", "x"]
    assert not kan.layers[0].mask.any()
    with torch.no_grad():
        kan.layers[0].symbolic["x^2"].affine.add_(0.1)
    assert train(kan, x, y, 0) > 1e-2
    assert train(kan, x, y, 300, lr=0.005) < 1e-4


@pytest.mark.parametrize(
    ("name", "affine"), [("x^2", (1, 100, 0.01, -100)), ("exp", (8, -32, 1e-4, 0))]
)
def test_a_small_step_in_each_fitted_number_changes_the_curve_little(name, affine):
    kan, x = single_edge(name, affine), torch.linspace(3, 5, 200)[:, None]
    kan.fit_symbolic(x, [name], edges=[(0, 0, 0)])
    before = kan(x)
    kan.layers[0].symbolic[name].affine.data.add_(1e-4)
    assert (kan(x) - before).abs().max() < 0.2 * before.std()


def test_fits_are_as_good_as_pykans(curvy):
    kan, x = curvy([2, 2]), torch.randn(100, 2).clamp(-1.5, 1.5)
    theirs = kan.to_pykan()
    theirs(x)
    for name in ("x^3", "exp", "sin", "tanh", "gaussian", "log"):
        for fit in KAN.from_pykan(theirs).fit_symbolic(x, [name]):
            edge = (0, fit.input, fit.output)
            r2 = theirs.fix_symbolic(*edge, name, verbose=False, log_history=False)
            theirs.unfix_symbolic(*edge, log_history=False)
            assert fit.r2 >= r2 - 5e-3, fit


def test_many_edges_and_samples_report_the_r2_of_all_samples(curvy):
    kan, x = curvy([13, 10]), torch.randn(6000, 13)
    before = kan.layers[0].edge_outputs(x)
    fits = kan.fit_symbolic(x, ["x", "x^2"])
    r2 = 1 - (kan.layers[0].edge_outputs(x) - before).square().mean(0) / before.var(0, correction=0)
    assert [fit.r2 for fit in fits] == pytest.approx(r2.flatten().tolist(), abs=2e-3)


def test_poor_fits_and_unchosen_edges_keep_their_curves(curvy):
    kan, x = curvy([2, 2]), torch.randn(100, 2)
    y = kan(x)
    assert not any(fit.applied for fit in kan.fit_symbolic(x, ["x"], min_r2=0.9999))
    assert torch.equal(kan(x), y)
    kan.fit_symbolic(x, ["x"], edges=[(0, 1, 0)])
    assert kan.layers[0].mask.tolist() == [[1, 1], [0, 1]]
    assert kan.layers[0].live.all()


def test_a_constant_input_becomes_a_constant(curvy):
    kan, x = curvy([1, 1]), torch.full((30, 1), 0.4)
    y = kan(x)
    assert [(fit.function, fit.r2) for fit in kan.fit_symbolic(x)] == [("0", 1)]
    torch.testing.assert_close(kan(x), y)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"functions": ["sinh"]}, "'sinh'; choose from"),
        ({"functions": "sin"}, "functions must be a list"),
        ({"min_r2": 2}, "min_r2"),
        ({"edges": (0, 1, 0)}, "edges holds 0"),
        ({"edges": [(0, 2, 0)]}, r"\(0, 2, 0\)"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        KAN([2, 1]).fit_symbolic(torch.randn(9, 2), **options)
