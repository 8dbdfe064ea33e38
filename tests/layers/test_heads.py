import pytest
import torch

from qkzoo.layers.codes import class_codes
from qkzoo.layers.filters import RandomFilters
from qkzoo.layers.heads import Head, head_controls
from qkzoo.layers.mlp import count_parameters
from qkzoo.layers.readout import Readout
from qkzoo.quantum import Quanvolution


def kinds_in(module):
    return {type(part).__name__ for part in module.modules()} & {"MLP", "KAN", "QuantumLayer"}


@pytest.mark.parametrize(
    ("kind", "parts", "twins"),
    [
        ("linear", set(), []),
        ("mlp", {"MLP"}, []),
        ("kan", {"KAN"}, ["MLP for KAN"]),
        ("quantum", {"QuantumLayer"}, ["classical head", "no entanglement"]),
        (
            "kan_quantum",
            {"KAN", "QuantumLayer"},
            ["classical head", "no entanglement", "MLP for KAN"],
        ),
    ],
)
def test_each_head_learns_and_has_twins_of_its_size(kind, parts, twins):
    torch.manual_seed(0)
    labels = torch.arange(30) % 3
    features = 50 * (torch.eye(3, 12)[labels] + 0.1 * torch.randn(30, 12))
    head = Head.parse({"kind": kind, "dropout": 0.1}).build(12, 3)
    optimizer = torch.optim.Adam(head.parameters(), 0.05)
    for _ in range(60):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(head(features), labels).backward()
        optimizer.step()
    assert head.eval()(features).argmax(1).equal(labels)
    assert kinds_in(head) == parts
    assert list(head_controls(kind).twins) == twins
    for name, change in head_controls(kind).twins.items():
        twin = Head.parse(change["head"]).build(12, 3)
        assert count_parameters(twin) == pytest.approx(count_parameters(head), rel=0.05)
        assert ("MLP" in kinds_in(twin)) == (name != "no entanglement")
        assert name not in head_controls(change["head"]).twins


@pytest.mark.parametrize(("init", "spread"), [("uniform", 1.81), ("normal", 1), ("small", 0.1)])
def test_a_circuits_first_weights_are_a_choice(init, spread):
    torch.manual_seed(0)
    head = Head.parse({"kind": "quantum", "layers": 20, "init": init}).build(4, 2)
    assert head.classifier.circuit.rotations.std().item() == pytest.approx(spread, rel=0.1)


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("svm", "needs a kind from linear"),
        ({"wires": 3}, "needs a kind"),
        ({"kind": "mlp", "wires": 3}, "no option 'wires'"),
        ({"kind": "mlp", "hidden": 3}, "head.hidden must be a list"),
        ({"kind": "mlp", "dropout": 1}, "head.dropout"),
        ({"kind": "quantum", "wires": 0}, "head.wires must be a positive"),
        ({"kind": "quantum", "entangle": "no"}, "true or false"),
        ({"kind": "quantum", "ansatz": "star"}, "ring, ising, chain"),
        ({"kind": "quantum", "init": "big"}, "uniform, normal, small"),
        ({"kind": "quantum", "circuit": "my.circuit"}, "circuit must be like"),
        ({"kind": "quantum", "circuit": {"class_path": "a.b"}, "layers": 2}, "no option 'layers'"),
        ({"kind": "quantum", "circuit": {"class_path": "a.b", "weight_shapes": {}}}, "imported"),
    ],
)
def test_a_bad_head_is_refused_by_name(spec, message):
    with pytest.raises(ValueError, match=message):
        Head.parse(spec).build(4, 2)


def test_noise_is_refused_where_there_is_no_circuit_to_take_it():
    with pytest.raises(ValueError, match="need a quantum head"):
        Head.parse("kan").build(4, 2, shots=100)


def test_two_classes_log_odds_are_a_scale_and_a_bias_of_the_measurement():
    readout, z = Readout(1, 2, scale=3), torch.tensor([-0.5, 0.25])
    readout.bias.data += 1
    torch.testing.assert_close(readout(z).softmax(1)[:, 1], (3 * z + 1).sigmoid())


@pytest.mark.parametrize(("classes", "length", "apart"), [(2, 8, 8), (10, 8, 4), (4, 2, 1)])
def test_class_codes_are_corners_far_apart(classes, length, apart):
    codes = class_codes(classes, length)
    assert codes.abs().eq(1).all()
    assert codes[:2].sum(1).tolist() == [-length, length]
    assert torch.pdist(codes, 0).min() == apart


def test_more_classes_than_corners_still_get_codes_of_their_own():
    assert torch.pdist(class_codes(9, 2)).min() > 0.9


@pytest.mark.parametrize("window", [2, 3])
def test_random_filters_see_the_window_and_colour_that_a_quanvolution_sees(window):
    images = torch.rand(1, 2, 5, 5, generator=torch.Generator().manual_seed(0))

    def seen(layer):
        slopes = torch.autograd.functional.jacobian(lambda x: layer(x)[0, :, 1, 2, 2], images)
        return slopes.abs().sum(0) > 0

    filters, circuit = RandomFilters(window**2, window), Quanvolution(f"XYW{window**2}")
    assert filters(images).shape == circuit(images).shape
    assert seen(filters).equal(seen(circuit))
    assert filters(images).equal(RandomFilters(window**2, window)(images))
