import copy

import pytest
import torch

from qkzoo.layers.mlp import MLP, count_parameters, matched_width
from qkzoo.zoo import CKAN, CNN, CNNKAN


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def test_cnn_kan_has_the_papers_parameters():
    model = CNNKAN((3, 128, 128), 2)
    assert count_parameters(model.head) == 20_640
    assert count_parameters(model) - count_parameters(model.head) == 43_976


@pytest.mark.parametrize("kind", [CNN, CKAN, CNNKAN])
@pytest.mark.parametrize("shape", [(1, 8, 8), (3, 21, 13), (2, 1, 9)])
def test_any_image_trains_as_on_torchs_own_layers(kind, shape):
    model = kind(shape, 5, channels=[4, 6, 8], dropout=0.0)
    reference = copy.deepcopy(model).double()  # float64 takes none of the kernels
    images, labels = torch.rand(10, *shape), torch.arange(10) % 5
    losses = model.objective(images, labels), reference.objective(images.double(), labels)
    torch.testing.assert_close(losses[0], losses[1].float())
    sum(losses).backward()
    for ours, theirs in zip(model.parameters(), reference.parameters(), strict=True):
        torch.testing.assert_close(ours.grad, theirs.grad.float(), atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize("kind", [CKAN, CNNKAN])
def test_features_spread_over_the_grid_and_never_leave_it(kind):
    model = kind((1, 12, 12), 2)
    features = model.features(torch.randn(32, 1, 12, 12) * 100)
    assert -1 <= features.min() < -0.8 < 0.8 < features.max() <= 1


@pytest.mark.parametrize("kind", [CKAN, CNNKAN])
def test_the_twin_is_an_mlp_of_the_kans_size(kind):
    model = kind((1, 16, 16), 3)
    twin = kind((1, 16, 16), 3, **model.twins()["MLP for KAN"])
    assert isinstance(twin.head, MLP)
    assert count_parameters(twin.head) == pytest.approx(count_parameters(model.head), rel=0.02)
    assert twin.objective(torch.rand(4, 1, 16, 16), torch.arange(4) % 3).isfinite()
    assert twin.twins() == {}


@pytest.mark.parametrize("width", [[8, 2], [8, 5, 2], [8, 24, 16, 2]])
def test_matched_widths_keep_the_ends_and_reach_the_count(width):
    matched = matched_width(width, 5000)
    assert (matched[0], matched[-1]) == (8, 2)
    assert count_parameters(MLP(matched)) == pytest.approx(5000, rel=0.02)
    assert matched_width(width, 1)[1] == 1


def test_the_l1_penalty_adds_to_the_loss():
    model, images, labels = CNNKAN((1, 8, 8), 2, dropout=0, l1=0.1), torch.rand(8, 1, 8, 8), [0, 1]
    labels = torch.tensor(labels * 4)
    assert model.objective(images, labels) > model.loss(model(images), labels, None) + 1


@pytest.mark.parametrize("kind", [CNN, CKAN, CNNKAN])
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"input_shape": (22,)}, "needs images"),
        ({"channels": []}, "channels must list"),
        ({"dropout": 1.0}, "dropout must be"),
    ],
)
def test_bad_arguments_are_refused(kind, options, message):
    with pytest.raises(ValueError, match=message):
        kind(**{"input_shape": (1, 8, 8), "num_classes": 2, **options})
