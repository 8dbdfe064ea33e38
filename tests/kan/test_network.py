import copy
import pickle

import pytest
import torch

from qkzoo.kan import KAN, KANLayer, Penalty, SymbolicEdge

BASES = ["bspline", "chebyshev", "sine"]


@pytest.fixture
def adapted(curvy):
    """A refined, pruned and partly symbolic KAN, and its data."""
    kan, x = curvy([6, [3, 2], 2]), torch.randn(100, 6)
    kan.layers[0].mask[[1, 5]] = 0
    kan.layers[1].mask[0] = 0
    kan.update_grid(x)
    kan.refine(x, 7)
    kan.prune(x, fan_in=3)
    kan.fit_symbolic(x, ["x^2", "sin"], min_r2=0.8)
    assert kan.layers[0].symbolic
    assert kan.layers[0].mask.any()
    assert kan.width[0] < 6
    return kan, x


def test_the_papers_models_have_the_expected_edges():
    jets = KAN([22, [9, 9], 1])
    assert sum(layer.mask.numel() for layer in jets.layers) == 612
    assert jets.width == [22, [9, 9], 1]
    assert sum(p.numel() for p in KAN([64, 24, 16, 8, 2]).parameters()) == 20_640


@pytest.mark.parametrize("basis", BASES)
@pytest.mark.parametrize("batch", [(), (0,), (2, 1, 3)])
def test_any_leading_axes_are_a_batch(curvy, basis, batch):
    kan, x = curvy([4, [2, 2], 3], basis=basis), torch.randn(*batch, 4)
    y, value = kan.forward_with_penalty(x, Penalty(1, 1))
    torch.testing.assert_close(y, kan(x.reshape(-1, 4)).reshape(*batch, 3))
    assert value.isfinite()


@pytest.mark.parametrize("basis", BASES)
def test_every_basis_learns_a_curve(train, basis):
    x = 2 * torch.rand(200, 2) - 1
    y = torch.sin(3 * x[:, :1]) + x[:, 1:] ** 2
    assert train(KAN([2, 1], basis=basis), x, y, 300, lr=0.05) < 0.01 * y.var()


@pytest.mark.parametrize("basis", BASES)
@pytest.mark.parametrize("functions", [[], ["sin", "x^2", "sin"]])
def test_edges_add_up_to_the_output_and_have_the_reported_moments(basis, functions):
    layer, x = KANLayer(3, 4, basis=basis, noise_scale=5), torch.randn(5, 6, 3)
    layer.mask[2, 0] = 0
    layer.set_symbolic_edges(
        SymbolicEdge(2 - n, n % 2, name, (0.5, n, -2, 0.3)) for n, name in enumerate(functions)
    )
    edges = layer.edge_outputs(x)
    torch.testing.assert_close(edges.sum(-2), layer(x))
    edges = edges.flatten(0, 1)
    torch.testing.assert_close(layer.edge_moments(x), (edges.mean(0), edges.std(0)))
    ends = torch.tensor([[2, 3], [0, 0], [2, 0]])
    torch.testing.assert_close(layer.responses(x.flatten(0, 1), ends).T, edges[:, *ends.T])


@pytest.mark.parametrize("basis", BASES)
def test_autocast_does_not_reach_the_edges(curvy, basis):
    kan, x = curvy([4, 5, 2], basis=basis), torch.randn(9, 4).bfloat16()
    with torch.autocast("cpu", torch.bfloat16):
        y, value = kan.forward_with_penalty(x, Penalty(1, 1, 1, 1))
    expected = kan.forward_with_penalty(x.float(), Penalty(1, 1, 1, 1))
    torch.testing.assert_close((y, value), expected, rtol=0, atol=0)


def test_the_wider_dtype_wins():
    kan, x = KAN([3, 2]), torch.randint(3, (4, 3))
    torch.testing.assert_close(kan(x), kan(x.float()))
    assert kan(x.double()).dtype == torch.float64
    assert kan.double()(x.float()).dtype == torch.float64
    assert kan.bfloat16()(x.bfloat16()).dtype == torch.bfloat16


@pytest.mark.parametrize("hidden", [4, 64])
def test_nan_stays_in_its_own_row(hidden):
    x = torch.randn(99, 3)
    x[4, 1] = torch.nan
    assert KAN([3, hidden, 2])(x).isnan().any(1).nonzero().tolist() == [[4]]


def test_constructors_draw_from_the_seed_and_leave_their_arguments_alone():
    width = [3, [2, 1], 1]
    first, second = KAN(width), KAN(width)
    assert not torch.equal(first.layers[0].coef, second.layers[0].coef)
    assert width == [3, [2, 1], 1]


def test_an_adapted_model_reloads_copies_and_pickles(adapted, tmp_path):
    kan, x = adapted
    torch.save(torch.nn.Sequential(kan).state_dict(), tmp_path / "kan.pt")
    fresh = torch.nn.Sequential(KAN([6, [3, 2], 2]))
    fresh.load_state_dict(torch.load(tmp_path / "kan.pt", weights_only=True))
    for twin in (fresh[0], copy.deepcopy(kan), pickle.loads(pickle.dumps(kan))):
        assert torch.equal(twin(x), kan(x))
        assert twin.width == kan.width
        twin(x).sum().backward()
        assert all(parameter.grad is not None for parameter in twin.parameters())


def test_an_adapted_model_goes_back_to_an_earlier_checkpoint(adapted):
    (kan, x), earlier = adapted, KAN([6, [3, 2], 2])
    kan.load_state_dict(earlier.state_dict())
    assert torch.equal(kan(x), earlier(x))


def test_loading_the_same_structure_keeps_the_optimisers_parameters(adapted):
    kan, _ = adapted
    before = list(kan.parameters())
    kan.load_state_dict(copy.deepcopy(kan.state_dict()))
    assert all(a is b for a, b in zip(before, kan.parameters(), strict=True))


@pytest.mark.parametrize(
    "other", [{"width": [3, 5, 2]}, {"width": [2, 4, 2]}, {"k": 2}, {"basis": "sine"}]
)
def test_another_architectures_checkpoint_is_refused(other):
    state = KAN(**{"width": [3, 4, 2]} | other).state_dict()
    with pytest.raises(RuntimeError, match="size mismatch"):
        KAN([3, 4, 2]).load_state_dict(state)


@pytest.mark.parametrize("strict", [False, True])
def test_export_takes_a_dynamic_batch(adapted, strict):
    kan, x = adapted
    shapes = ({0: torch.export.Dim("batch")},)
    program = torch.export.export(kan, (x[:4],), dynamic_shapes=shapes, strict=strict)
    torch.testing.assert_close(program.module()(3 * x), kan(3 * x), atol=1e-4, rtol=1e-4)


def test_function_transforms_and_other_devices_take_the_torch_path(curvy):
    kan, x = curvy([3, [2, 1], 1]), torch.randn(5, 3, requires_grad=True)
    kan(x).sum().backward()
    torch.testing.assert_close(torch.func.vmap(torch.func.jacrev(kan))(x)[:, 0], x.grad)
    jacobian = torch.autograd.functional.jacobian(kan, x[0], vectorize=True)
    torch.testing.assert_close(jacobian[0], x.grad[0])
    y, value = kan.to("meta").forward_with_penalty(x.to("meta"), Penalty(1, 1, 1, 1))
    assert (y.shape, value.device.type) == ((5, 1), "meta")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: KAN([3, 0, 1]), r"width\[1\].*got 0"),
        (lambda: KAN([3, [0, 0], 1]), r"width\[1\]"),
        (lambda: KAN([3, [1, 2, 3], 1]), r"width\[1\]"),
        (lambda: KAN([3, 2.5]), r"width\[1\].*2.5"),
        (lambda: KAN([[2, 1], 1]), r"width\[0\]"),
        (lambda: KAN([3]), "width must list"),
        (lambda: KAN([3, 1], grid=0), "grid.*got 0"),
        (lambda: KAN([3, 1], grid=[3, 4]), "grid must be one value"),
        (lambda: KAN([3, 1], k=-1), "k must"),
        (lambda: KAN([3, 1], basis="fourier"), "bspline, chebyshev, sine"),
        (lambda: KAN([3, 1], grid_range=(1, 1)), "grid_range"),
        (lambda: KAN([3, [0, 1]], mult_arity=1), "mult_arity"),
        (lambda: KAN([3, 1])(torch.ones(2, 4)), r"\(\.\.\., 3\), got \(2, 4\)"),
        (lambda: KANLayer(3, 1)(torch.ones(3, 2)), r"\(\.\.\., 3\), got \(3, 2\)"),
        (lambda: KANLayer(0, 1), "in_features"),
        (lambda: KAN([3, 1], grid_range=2), "grid_range"),
        (lambda: KAN([3, 1], grid=10**9), "grid must be at most 2,000"),
        (lambda: KAN([3, 1], k=10**9), "k must be at most 100"),
        (lambda: KAN([10**12, 1]), r"width\[0\] must be at most 10,000,000"),
        (lambda: KAN([10**5, 10**5]), "80,000,000,000 coefficients.*narrower"),
        (lambda: KAN([900, 900]).refine(torch.ones(2, 900), 2000), "smaller grid"),
        (lambda: KANLayer(2, 1).set_symbolic_edges([SymbolicEdge(0, 1, "x", ())]), "not an edge"),
        (lambda: KAN([3, 1], grid_range=("a", "b")), "grid_range"),
        (lambda: KAN([3, 1])(torch.ones(2, 3).numpy()), "x must be a tensor, got ndarray"),
        (lambda: KAN([3, 1]).forward_with_penalty(torch.ones(2, 3), 0.1), "must be a Penalty"),
        (lambda: Penalty(l1=-1), "l1.*-1"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
