from copy import deepcopy
from typing import get_args

import numpy as np
import pytest
import sympy
import torch

from qkzoo.datamodules import Arrays
from qkzoo.layers.qkan.graph import Graph, Level
from qkzoo.layers.qkan.reuploading import data_angles, response
from qkzoo.layers.qkan.warm_start import WarmStart
from qkzoo.zoo import QKAN, HNNQCn, KANClassifier, Prune, ToCircuit

X = torch.from_numpy(np.random.default_rng(0).uniform(-1, 1, (300, 3))).float()
# One sum node, and one product whose second factor has been pruned away.
GRAPH = Graph(
    3,
    (0, 2),
    (Level(2, ((0, 0), (1, 0), (1, 1)), (1, 2)), Level(2, ((0, 0), (1, 0)), (1,))),
)


@pytest.fixture
def data():
    torch.manual_seed(0)
    np.savez("x.npz", X=X, y=np.arange(300) % 2)
    return Arrays(path="x.npz")


def teacher(data, hidden, classes=2):
    model = KANClassifier((3,), classes, hidden)
    model.prepare(data)
    return model.eval()


def laid_out(**options):
    torch.manual_seed(0)
    model = QKAN((3,), 2, **options)
    model.lay_out(GRAPH)
    return model


def explained(model, teacher):
    ours, theirs = (logits - logits.mean(1, keepdim=True) for logits in (model(X), teacher(X)))
    return 1 - (ours - theirs).square().mean() / theirs.var(0).mean()


def test_a_tree_has_the_paper_s_gates_and_keeps_a_pruned_factor():
    summary = laid_out(layout="tree").network.circuit.summary(X[:, :2])
    assert summary.wires == 3
    assert summary.gates == {"RY": 3 * 5 + 2, "RZ": 3 * 4, "IsingZZ": 2, "CNOT": 2}


def test_a_tree_with_a_sum_first_measures_a_product_and_its_couplings_do_nothing():
    circuit = laid_out(layout="tree").network.circuit
    with torch.no_grad():
        circuit.angles[0] = circuit.links[0] = 0  # The first edge now leaves its wire in |0>.
    z = circuit(X[:, :2])
    wires = response(circuit.angles[1:], data_angles(X[:, 1:2], 4, "arccos"))
    torch.testing.assert_close(z[:, 0], wires.prod(1) * circuit.links[1].cos())
    z.sum().backward()
    assert circuit.links.grad[2:].abs().max() < 1e-4 < circuit.links.grad[1].abs()


@pytest.mark.parametrize("options", [{"layout": "tree", "warm_start": "sine"}, {"layout": "wide"}])
def test_logits_and_gradients_are_pennylane_s(options):
    results = []
    for backend in ("auto", "default.qubit"):
        model = laid_out(backend=backend, **options).double()
        logits = model(X[:3].double())
        results.append((logits, torch.autograd.grad(logits.sum(), list(model.parameters()))))
    torch.testing.assert_close(*results)


def test_noise_reaches_every_wire():
    model = QKAN((3,), 2)
    circuit = model.network.layers[0].circuit
    ideal = circuit(X)
    circuit.noise = "manila"
    assert ((circuit(X) - ideal).abs().amax(0) > 0.005).tolist() == [True] * 12


@pytest.mark.parametrize(("hidden", "classes"), [([], 2), ([[2, 1], 2], 3)])
def test_a_distilled_wide_circuit_follows_a_teacher_of_any_depth(data, hidden, classes):
    kan, model = teacher(data, hidden, classes), QKAN((3,), classes, degree=6)
    edges = ToCircuit().convert(kan, model, data)
    assert explained(model, kan) > 0.97
    assert len(edges) == sum(layer.mask.numel() for layer in kan.kan.layers)
    assert np.median([edge.circuit_r2 for edge in edges]) > 0.97


def test_a_distilled_tree_follows_its_teacher_in_three_classes(monkeypatch):
    monkeypatch.setattr("qkzoo.zoo.kan_steps._TREE_ATTEMPTS", 1)  # The labels are no guide here.
    torch.manual_seed(0)
    np.savez("x.npz", X=X, y=np.arange(300) % 3)
    data = Arrays(path="x.npz")
    kan, model = teacher(data, [[1, 1]], 3), QKAN((3,), 3, "tree")
    with torch.no_grad():
        kan.kan.layers[1].scale_base *= 5
    ToCircuit().convert(kan, model, data)
    assert explained(model, kan) > 0.9


def test_warm_starts_set_the_angles_that_they_name_and_report_their_fits(data):
    kan, angles, fits = teacher(data, [[1, 1]]), {}, {}
    for method in get_args(WarmStart)[:-1]:
        model = QKAN((3,), 2, "tree", warm_start=method, shots=8)
        fits[method] = [edge.fit_r2 for edge in ToCircuit().convert(kan, model, data)]
        angles[method] = model.network.circuit.angles.detach().numpy()
        assert model.network.circuit.shots == 8
    low, high = model.squash(X[data.split.train]).aminmax(dim=0)
    u = low + torch.linspace(0, 1, 500)[:, None] * (high - low)
    edge = kan.kan.layers[0].edge_outputs(kan.features(model.squash.inverse(u)))[:, 1, 0].detach()
    expected = np.polynomial.chebyshev.chebfit(u[:, 1], edge, 4)
    np.testing.assert_allclose(angles["chebyshev"][1], expected, atol=1e-4)
    assert np.mean(fits["sine"]) < np.mean(fits["sine_constant"]) < 1
    assert not angles["sine"][:, 4].any()
    assert angles["small_random"].std() < 0.15 < 0.7 < angles["random"].std()
    assert set(fits["random"]) == {None}


@pytest.mark.parametrize("layout", ["tree", "wide"])
def test_the_graph_travels_with_the_weights(layout):
    model, fresh = laid_out(layout=layout).double(), QKAN((3,), 2, layout).double()
    fresh.load_state_dict(model.state_dict())
    torch.testing.assert_close(fresh(X.double()), model(X.double()))


def test_a_long_vector_is_reduced_unless_a_teacher_picks_its_features():
    model = QKAN((500,), 2, "tree", [[9, 9]])
    assert model.graph.features == 8
    model.lay_out(Graph(500, (0, 499), GRAPH.levels))
    x = torch.rand(4, 500, requires_grad=True)
    model(x).sum().backward()
    assert x.grad.any(0).nonzero().flatten().tolist() == [0, 499]


def test_a_squashed_kan_s_formula_takes_raw_features(data):
    kan = KANClassifier((3,), 2, [1], grid=1, k=1, grid_range=(-1, 1), squash=True)
    kan.prepare(data)
    formula = kan.formula()
    values = sympy.lambdify(formula.symbols, formula.sympy())(*X.double().numpy().T)[0]
    np.testing.assert_allclose(values, kan(X)[:, 1].detach(), atol=1e-5)


def test_twins_have_about_as_many_parameters_and_no_entanglement(data):
    kan, model = teacher(data, [[1, 1]]), QKAN((3,), 2, "tree", warm_start="chebyshev")
    twins = [QKAN((3,), 2, "tree", warm_start="chebyshev", **t) for t in model.twins().values()]
    for each in (model, *twins):
        ToCircuit().apply(kan, each, data)
    sizes = [sum(p.numel() for p in each.parameters()) for each in (model, *twins)]
    assert max(sizes) < 1.5 * min(sizes)
    assert set(twins[1].network.circuit.summary(X).gates) == {"RY", "RZ"}
    assert list(QKAN((3,), 2).twins()) == ["classical head"]


def test_pruning_caps_the_fan_in_and_always_leaves_a_path(data):
    kan = teacher(data, [[3, 1]])
    pruned = deepcopy(kan)
    Prune(inputs=9, nodes=9, edges=9, fan_in=1, tolerance=1).apply(kan, pruned, data)
    assert pruned.kan.layers[0].live.sum(0).max() == 1
    assert pruned(X).std(0)[1] > 0


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"layout": "tree", "hidden": [2, 2]}, "use --model.layout wide"),
        ({"hidden": [4000]}, "at most 5000"),
        ({"hidden": [0]}, "each level of hidden"),
        ({"degree": 0}, "degree must be"),
        ({"warm_start": "cold"}, "warm_start must be"),
    ],
)
def test_impossible_circuits_are_refused(options, expected):
    with pytest.raises(ValueError, match=expected):
        QKAN((3,), 2, **options)


def test_a_step_names_the_model_that_it_needs(data):
    with pytest.raises(ValueError, match="needs a KANClassifier before it, not a HNNQCn"):
        ToCircuit().apply(HNNQCn((1, 8, 8), 2, ["O1"], "small_cnn"), QKAN((3,), 2), data)
