import pytest
import timm
import torch
from torch import nn

from qkzoo.layers.backbones import Backbones, SmallCNN


def create(name, channels=3, count=2):
    if name == "small_cnn":
        return [SmallCNN(channels) for _ in range(count)]
    return [timm.create_model(name, num_classes=0, in_chans=channels) for _ in range(count)]


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("lcnet_050", (3, 28, 28)),
        ("lcnet_050", (1, 50, 37)),
        ("small_cnn", (1, 8, 8)),
        ("test_resnet", (3, 32, 32)),
        ("test_efficientnet", (3, 32, 32)),
    ],
)
def test_the_kernels_match_a_loop(check_against_loop, name, shape, training):
    members = create(name, shape[0])
    assert check_against_loop(members, shape, 12, training=training, deep=True).stacked


@pytest.mark.parametrize("name", ["lcnet_050", "small_cnn", "test_resnet", "mobilenetv2_035"])
def test_the_torch_path_matches_a_loop(check_against_loop, name):
    assert check_against_loop(create(name), (3, 16, 16), 6, dtype=torch.float64).stacked


def test_the_kernels_match_a_loop_on_two_threads(check_against_loop):
    torch.set_num_threads(2)
    members = create("small_cnn", count=3)
    for member in members:
        member.features.append(nn.Conv2d(96, 96, 3, padding=1, groups=96))
    assert check_against_loop(members, (3, 8, 8), 60, deep=True).stacked


class Custom(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.conv, self.gate = nn.Conv2d(2, 4, 3), nn.Conv2d(4, 1, 1)
        self.norm, self.act, self.function = nn.BatchNorm2d(4), nn.Hardswish(), function

    def forward(self, x):
        x = self.function(self, self.norm(self.conv(x)))
        return self.gate(x).flatten(1)


@pytest.mark.parametrize(
    "function",
    [
        pytest.param(lambda self, x: x.softmax(1), id="softmax over channels"),
        pytest.param(lambda self, x: x - x.mean((1, 2), keepdim=True), id="mean over channels"),
        pytest.param(lambda self, x: x * self.gate(x), id="broadcast over channels"),
        pytest.param(lambda self, x: torch.cat([x[:, 2:], x[:, :2]], 1), id="shuffle"),
        pytest.param(lambda self, x: x.flip(1) if self.training else x, id="training branch"),
        pytest.param(lambda self, x: x if x.sum() > 0 else -x, id="untraceable"),
        pytest.param(lambda self, x: x * self.conv.out_channels, id="reads a width"),
    ],
)
def test_networks_that_would_mix_members_run_in_a_loop(check_against_loop, function):
    assert not check_against_loop([Custom(function), Custom(function)], (2, 5, 5), 4).stacked


@pytest.mark.parametrize(
    "function",
    [
        pytest.param(lambda self, x: self.act(x) + x, id="the norm has another reader"),
        pytest.param(lambda self, x: self.act(self.act(x) * 2), id="the activation is reused"),
        pytest.param(lambda self, x: self.act(x) if self.training else x, id="in one mode only"),
    ],
)
@pytest.mark.parametrize("training", [True, False])
def test_an_activation_is_fused_only_where_that_is_exact(check_against_loop, function, training):
    members = [Custom(function), Custom(function)]
    assert check_against_loop(members, (2, 5, 5), 4, training=training).stacked


@pytest.mark.parametrize(
    "change",
    [
        pytest.param(lambda a, b: setattr(b.features[1], "eps", 0.1), id="a setting"),
        pytest.param(lambda a, b: b.features.__setitem__(2, nn.Tanh()), id="a layer"),
        pytest.param(lambda a, b: b.features[0].requires_grad_(False), id="frozen"),
        pytest.param(
            lambda a, b: setattr(b.features[0], "weight", a.features[0].weight), id="tied"
        ),
        pytest.param(lambda a, b: b.register_forward_hook(lambda *call: -call[2]), id="a hook"),
    ],
)
def test_members_that_differ_in_more_than_values_run_in_a_loop(change):
    members = create("small_cnn")
    assert Backbones.from_modules(members, (3, 8, 8)).stacked
    change(*members)
    assert not Backbones.from_modules(members, (3, 8, 8)).stacked


def test_layers_in_eval_mode_stay_so():
    members = create("small_cnn")
    for member in members:
        member.features[1].eval()
    backbones = Backbones.from_modules(members, (3, 8, 8))
    backbones(torch.rand(4, 2, 3, 8, 8))
    counts = [int(v) for key, v in backbones.state_dict().items() if key.endswith("tracked")]
    assert counts == [0, 1, 1, 1] * 2
