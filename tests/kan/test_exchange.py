"""Conversion, and outputs, gradients, regulariser and attribution against pykan itself."""

import random
from functools import partial

import numpy as np
import pytest
import torch

from qkzoo.kan import FUNCTIONS, KAN, Penalty, SymbolicEdge

close = partial(torch.testing.assert_close, atol=1e-5, rtol=1e-5)

MODELS = [
    ([4, 5, 2], {}),
    ([4, [2, 3], [0, 2], 3], {"grid": 8}),
    ([4, [1, 2], [1, 1]], {"mult_arity": 3}),
    ([4, [1, 3], 1], {"mult_arity": [[], [2, 3, 2], []], "grid": [3, 6]}),
]


@pytest.fixture
def x():
    return torch.randn(200, 4)


@pytest.mark.parametrize(("width", "options"), MODELS)
def test_outputs_regulariser_and_gradients_match(make_pykan, x, width, options):
    theirs = make_pykan(width, x, **options)
    theirs.act_fun[0].mask[1, 0] = 0
    ours, weights = KAN.from_pykan(theirs), (0.01, 0.2, 0.03, 0.04)
    x_ours, x_theirs = (1.3 * x).requires_grad_(), (1.3 * x).requires_grad_()
    y, value = ours.forward_with_penalty(x_ours, Penalty(*weights))
    expected, reg = theirs(x_theirs), theirs.get_reg("edge_forward_spline_n", *weights)
    close((y, value), (expected, reg))
    (y.square().mean() + value).backward()
    (expected.square().mean() + reg).backward()
    near = partial(torch.testing.assert_close, atol=1e-4, rtol=1e-3)
    near(x_ours.grad, x_theirs.grad, atol=1e-5)
    for layer, reference in zip(ours.layers, theirs.act_fun, strict=True):
        near(layer.coef.grad.mT, reference.coef.grad)
        near(layer.scale_base.grad, reference.scale_base.grad)
        near(layer.scale_spline.grad, reference.scale_sp.grad)


@pytest.mark.parametrize(("width", "options"), MODELS[:3])
def test_attribution_matches(make_pykan, x, width, options):
    theirs = make_pykan(width, x, **options)
    theirs.fix_symbolic(0, 1, 0, "sin", fit_params_bool=False, log_history=False)
    theirs(x)
    theirs.attribute()
    scores = KAN.from_pykan(theirs).attribute(x)
    close(list(scores.nodes), theirs.node_scores, rtol=1e-4)
    close([edges.T for edges in scores.edges], theirs.edge_scores, rtol=1e-4)
    close(scores.inputs, theirs.node_scores[0], rtol=1e-4)


@pytest.mark.parametrize(("width", "options"), MODELS)
def test_affines_and_symbolic_edges_survive_both_ways(make_pykan, x, width, options):
    theirs = make_pykan(width, x, **options)
    theirs.fix_symbolic(1, 0, 0, "tanh", fit_params_bool=False, random=True, log_history=False)
    for name in ("node_bias", "node_scale", "subnode_bias", "subnode_scale"):
        for tensor in getattr(theirs, name):
            tensor.add_(0.2 * torch.randn_like(tensor))
    ours = KAN.from_pykan(theirs)
    close(ours(x), theirs(x))
    close(ours.to_pykan()(x), theirs(x))


@pytest.mark.parametrize("name", FUNCTIONS)
def test_each_symbolic_function_is_pykans(name):
    kan, x = KAN([1, 1]), torch.rand(20, 1)
    kan.layers[0].set_symbolic_edges([SymbolicEdge(0, 0, name, (0.5, 0.4, 0.7, -0.2))])
    close(kan.to_pykan()(x), kan(x))
    close(KAN.from_pykan(kan.to_pykan())(x), kan(x))


@pytest.mark.parametrize("active", [[0, 1], [3, 1]])
def test_pykans_pruned_inputs_still_take_the_original_columns(make_pykan, x, active):
    theirs = make_pykan([4, 3, 1], x).prune_input(active_inputs=active, log_history=False)
    ours = KAN.from_pykan(theirs)
    close(ours(x), theirs(x))
    close(KAN.from_pykan(ours.to_pykan())(x), theirs(x))


def test_a_pruned_float64_model_converts(curvy, x):
    kan, x = curvy([4, [3, 2], 2]).double(), x.double()
    kan.layers[0].mask[3] = 0
    kan.prune(x, fan_in=2)
    close(kan.to_pykan()(x), kan(x), atol=1e-12, rtol=0)
    close(KAN.from_pykan(kan.to_pykan())(x), kan(x), atol=1e-12, rtol=0)


def test_conversion_touches_no_generator_file_or_original(tmp_path, monkeypatch, capsys, x):
    def states():
        numpy = np.random.get_state()  # noqa: NPY002
        return random.getstate(), numpy[1].tolist(), numpy[2], torch.get_rng_state().tolist()

    monkeypatch.chdir(tmp_path)
    kan = KAN([4, [1, 1], 1])
    before, y = states(), kan(x)
    theirs = kan.to_pykan()
    back = KAN.from_pykan(theirs)
    assert states() == before
    assert not list(tmp_path.iterdir())
    assert not capsys.readouterr().out
    for parameter in theirs.parameters():
        parameter.data.zero_()
    assert torch.equal(kan(x), y)
    assert torch.equal(back(x), y)


def test_what_cannot_be_converted_is_refused(make_pykan, x):
    custom = make_pykan([4, 1], x)
    custom.fix_symbolic(0, 0, 0, torch.cosh, fit_params_bool=False, log_history=False)
    for model, message in [
        (custom, "custom function"),
        (make_pykan([4, 1], x, base_fun="identity"), "base_fun"),
        (torch.nn.Linear(1, 1), "pykan KAN, got Linear"),
    ]:
        with pytest.raises(ValueError, match=message):
            KAN.from_pykan(model)
    with pytest.raises(ValueError, match="only B-splines"):
        KAN([2, 1], basis="sine").to_pykan()
